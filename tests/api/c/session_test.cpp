#include <thread>

#include "api/c/support.h"
#include "support/model_writer.h"
#include "support/temporary_folder.h"

namespace lowbit::test::c {
namespace {

using Floats = std::vector<float>;

// From "a" and "b" to "difference" and "product".
std::string two_way_model() {
  ModelWriter writer;
  writer.input("a");
  writer.input("b");
  writer.node("Sub", {"a", "b"}, "difference");
  writer.node("Mul", {"a", "b"}, "product");
  writer.add_output("difference");
  return writer.finish("product");
}

class CSession : public testing::Test {
 protected:
  lowbit_status run(std::span<lowbit_named_tensor> outputs,
                    const lowbit_run_options* options = nullptr) const {
    return lowbit_session_run(session_.get(), inputs_.data(), inputs_.size(), outputs.data(),
                              outputs.size(), options);
  }

  static Floats take(const lowbit_named_tensor& output) {
    return elements<float>(Owned<lowbit_tensor>(output.tensor).get());
  }

  Owned<lowbit_session> session_ = load(two_way_model());
  Owned<lowbit_tensor> a_ = floats({3}, {5, 7, 9});
  Owned<lowbit_tensor> b_ = floats({3}, {1, 2, -3});
  std::vector<lowbit_named_tensor> inputs_ = {{"b", b_.get()}, {"a", a_.get()}};
};

struct ExecutorCalls {
  int runs = 0;
  int releases = 0;
};

lowbit_executor_options backward_executor(ExecutorCalls& calls) {
  return {.struct_size = sizeof(lowbit_executor_options),
          .threads = 3,
          .run =
              [](void* context, size_t count, lowbit_task task, const void* task_context) {
                ++static_cast<ExecutorCalls*>(context)->runs;
                while (count-- > 0) task(task_context, count, static_cast<int>(count % 3));
              },
          .context = &calls,
          .release = [](void* context) { ++static_cast<ExecutorCalls*>(context)->releases; }};
}

TEST_F(CSession, RunsOnTheProgramsExecutorAfterItsHandleIsGone) {
  ExecutorCalls calls;
  const lowbit_executor_options callbacks = backward_executor(calls);
  auto executor = make<lowbit_executor>(lowbit_executor_create, &callbacks);
  const lowbit_session_options options = {.struct_size = sizeof options,
                                          .executor = executor.get()};
  session_ = load(two_way_model(), &options);
  executor.reset();
  EXPECT_EQ(get<lowbit_session_info>(lowbit_session_get_info, session_.get()).threads, 3U);

  constexpr int64_t kLength = 200'000;
  a_ = floats({kLength}, Floats(kLength, 5));
  b_ = floats({kLength}, Floats(kLength, 2));
  inputs_ = {{"a", a_.get()}, {"b", b_.get()}};
  lowbit_named_tensor output = {"product"};
  ok(run({&output, 1}));
  EXPECT_EQ(take(output), Floats(kLength, 10));
  EXPECT_GT(calls.runs, 0);
  EXPECT_EQ(calls.releases, 0);
  session_.reset();
  EXPECT_EQ(calls.releases, 1);
}

TEST(CExecutor, NeedsThreadsAndAFunction) {
  ExecutorCalls calls;
  lowbit_executor* executor = nullptr;
  EXPECT_TRUE(refused(lowbit_executor_create(nullptr, &executor), "options is null"));
  lowbit_executor_options options = backward_executor(calls);
  options.threads = 0;
  EXPECT_TRUE(refused(lowbit_executor_create(&options, &executor), "options->threads is 0"));
  options = backward_executor(calls);
  options.run = nullptr;
  EXPECT_TRUE(refused(lowbit_executor_create(&options, &executor), "options->run is null"));
  EXPECT_EQ(calls.releases, 0);
}

TEST_F(CSession, LoadsAFileAndDescribesIt) {
  const TemporaryFolder folder;
  folder.write("model.onnx", two_way_model());
  const lowbit_session_options options = {.struct_size = sizeof options, .threads = 3};
  const auto session =
      make<lowbit_session>(lowbit_session_load, (folder.path() / "model.onnx").c_str(), &options);
  const auto info = get<lowbit_session_info>(lowbit_session_get_info, session.get());
  EXPECT_EQ(info.input_count, 2U);
  EXPECT_EQ(info.output_count, 2U);
  EXPECT_EQ(info.threads, 3U);

  auto value = get<lowbit_value_info>(lowbit_session_get_input, session.get(), 1);
  EXPECT_STREQ(value.name, "b");
  EXPECT_EQ(value.type, LOWBIT_F32);
  EXPECT_TRUE(value.has_shape);
  ASSERT_EQ(value.rank, 1U);
  EXPECT_LT(value.shape[0], 0);
  EXPECT_STREQ(value.axis_names[0], "length");
  ok(lowbit_session_get_output(session.get(), 1, &value));
  EXPECT_STREQ(value.name, "product");
  EXPECT_TRUE(refused(lowbit_session_get_input(session.get(), 2, &value), "no input at index 2"));
  EXPECT_TRUE(refused(lowbit_session_get_output(session.get(), 2, &value), "no output at index 2"));
}

TEST_F(CSession, FindsValuesByNameOrPosition) {
  lowbit_named_tensor named[] = {{"product"}, {"difference"}, {"product"}};
  ok(run(named));
  EXPECT_EQ(take(named[0]), (Floats{5, 14, -27}));
  EXPECT_EQ(take(named[1]), (Floats{4, 5, 12}));
  EXPECT_EQ(take(named[2]), (Floats{5, 14, -27}));

  inputs_ = {{nullptr, b_.get()}, {nullptr, a_.get()}};
  lowbit_named_tensor placed[2] = {};
  ok(run(placed));
  session_.reset();
  EXPECT_EQ(take(placed[0]), (Floats{-4, -5, -12}));
  EXPECT_EQ(take(placed[1]), (Floats{5, 14, -27}));
}

TEST_F(CSession, FillsTheCallersBuffer) {
  Floats memory = {0, 0, 0, 99};
  const int64_t length = 3;
  const auto buffer =
      make<lowbit_tensor>(lowbit_tensor_wrap, memory.data(), LOWBIT_F32, &length, nullptr, 1);
  lowbit_named_tensor outputs[] = {{"difference"}, {"product", buffer.get()}};
  ok(run(outputs));
  EXPECT_EQ(take(outputs[0]), (Floats{4, 5, 12}));
  EXPECT_EQ(outputs[1].tensor, buffer.get());
  EXPECT_EQ(memory, (Floats{5, 14, -27, 99}));
}

TEST_F(CSession, RefusesBadOutputsAndLeavesThemAlone) {
  const auto buffer = empty(LOWBIT_F32, {4});
  lowbit_named_tensor outputs[] = {{"difference"}, {"product", buffer.get()}};
  EXPECT_TRUE(refused(run(outputs), "has shape [4]"));
  outputs[0].name = "product";
  EXPECT_TRUE(refused(run(outputs), "only once"));
  outputs[0].name = "sum";
  EXPECT_TRUE(refused(run(outputs), "no output \"sum\""));
  EXPECT_EQ(outputs[0].tensor, nullptr);
  EXPECT_EQ(outputs[1].tensor, buffer.get());
  EXPECT_TRUE(refused(run({}), "no output is asked for"));
  lowbit_named_tensor too_many[3] = {};
  EXPECT_TRUE(refused(run(too_many), "no output at index 2"));
}

TEST_F(CSession, RefusesBadInputs) {
  lowbit_named_tensor output[1] = {};
  inputs_ = {{"a", a_.get()}};
  EXPECT_TRUE(refused(run(output), "input \"b\" is missing"));
  inputs_ = {{"b", a_.get()}, {nullptr, b_.get()}};
  EXPECT_TRUE(refused(run(output), "input \"b\" is given twice"));
  inputs_ = {{"a", a_.get()}, {"b", nullptr}};
  EXPECT_TRUE(refused(run(output), "the tensor for input \"b\" is null"));
}

TEST_F(CSession, GivesEachKindOfFailureItsStatus) {
  lowbit_session* session = nullptr;
  const auto load_bytes = [&](const std::string& model) {
    return lowbit_session_load_bytes(model.data(), model.size(), nullptr, &session);
  };
  const TemporaryFolder folder;
  EXPECT_TRUE(refused(lowbit_session_load((folder.path() / "no.onnx").c_str(), nullptr, &session),
                      "no.onnx", LOWBIT_ERROR_IO));
  EXPECT_EQ(load_bytes(two_way_model().substr(0, 20)), LOWBIT_ERROR_INVALID_MODEL);
  ModelWriter writer;
  writer.input("x");
  writer.node("StringNormalizer", {"x"}, "y");
  EXPECT_TRUE(
      refused(load_bytes(writer.finish("y")), "StringNormalizer", LOWBIT_ERROR_UNSUPPORTED));
}

TEST_F(CSession, KeepsToItsMemoryLimit) {
  const lowbit_session_options options = {.struct_size = sizeof options, .memory_limit = 100'000};
  session_ = load(two_way_model(), &options);
  const auto large = floats({50'000}, Floats(50'000));
  const auto small = std::exchange(inputs_, {{"a", large.get()}, {"b", large.get()}});
  lowbit_named_tensor output[1] = {};
  EXPECT_TRUE(refused(run(output), "memory limit of 100000", LOWBIT_ERROR_LIMIT_EXCEEDED));
  inputs_ = small;
  ok(run(output));
  EXPECT_EQ(take(output[0]), (Floats{4, 5, 12}));
}

TEST_F(CSession, StopsWhenCancelled) {
  ModelWriter writer;
  writer.input("x");
  writer.loop(1001, "Neg", "x", "y");
  session_ = load(writer.finish("y"));
  inputs_ = {{"x", a_.get()}};
  int asked = 0;
  const lowbit_run_options options = {
      .struct_size = sizeof options,
      .is_cancelled = [](void* count) { return ++*static_cast<int*>(count) == 10 ? -1 : 0; },
      .context = &asked};
  lowbit_named_tensor output[1] = {};
  EXPECT_TRUE(refused(run(output, &options), "cancel", LOWBIT_ERROR_CANCELLED));
  EXPECT_EQ(asked, 10);
  ok(run(output, &options));
  EXPECT_EQ(take(output[0]), (Floats{-5, -7, -9}));
}

TEST_F(CSession, TurnsACallbacksExceptionIntoAStatus) {
  lowbit_named_tensor output[1] = {};
  lowbit_run_options options = {.struct_size = sizeof options};
  options.is_cancelled = [](void*) -> int { throw std::logic_error("mine"); };
  EXPECT_TRUE(refused(run(output, &options), "mine", LOWBIT_ERROR_INTERNAL));
  options.is_cancelled = [](void*) -> int { throw 1; };
  EXPECT_TRUE(refused(run(output, &options), "unknown type", LOWBIT_ERROR_INTERNAL));
}

TEST_F(CSession, CutsALongMessageBetweenCharacters) {
  for (std::string name : {"", "x"}) {
    for (int i = 0; i < 5000; ++i) name += "é";
    lowbit_named_tensor output[] = {{name.c_str()}};
    EXPECT_TRUE(refused(run(output), "éé..."));
  }
}

TEST_F(CSession, RunsOnManyThreadsEachWithItsOwnMessage) {
  const auto work = [&](const std::string& missing) {
    EXPECT_STREQ(lowbit_last_error(), "");
    lowbit_named_tensor bad[] = {{missing.c_str()}};
    const lowbit_status status = run(bad);
    for (int i = 0; i < 50; ++i) {
      lowbit_named_tensor output[1] = {};
      ASSERT_EQ(run(output), LOWBIT_OK);
      EXPECT_EQ(take(output[0]), (Floats{4, 5, 12}));
    }
    EXPECT_TRUE(refused(status, missing));
  };
  const lowbit_status status = run({});
  std::thread first(work, "first");
  std::thread second(work, "second");
  first.join();
  second.join();
  EXPECT_TRUE(refused(status, "no output is asked for"));
}

}  // namespace
}  // namespace lowbit::test::c
