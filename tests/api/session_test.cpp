#include "lowbit/session.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfenv>
#include <thread>

#include "support/harness.h"
#include "support/model_writer.h"

namespace lowbit::test {
namespace {

std::string numbered(int index) { return std::to_string(index); }

Session load(const std::string& model) { return Session(bytes_of(model), {.threads = 2}); }

NamedTensors feed(const std::vector<double>& values) {
  return {{"x", tensor_of(DType::f32, {std::ssize(values)}, values)}};
}

// y = relu(x / 2) + x
std::string small_model() {
  ModelWriter writer;
  writer.input("x");
  writer.constant("two", {2});
  writer.node("Div", {"x", "two"}, "half");
  writer.node("Relu", {"half"}, "positive");
  writer.node("Add", {"positive", "x"}, "y");
  return writer.finish("y");
}

TEST(Session, DescribesItself) {
  const Session session = load(small_model());
  ASSERT_EQ(session.inputs().size(), 1U);
  EXPECT_EQ(session.inputs()[0].shape->at(0).name, "length");
  EXPECT_EQ(session.outputs().at(0).name, "y");
  EXPECT_EQ(session.threads(), 2);
  const std::vector<NodeReport> nodes = session.describe({{"x", {7}}});
  ASSERT_EQ(nodes.size(), 1U);
  EXPECT_EQ(nodes[0].name, "half");
  EXPECT_EQ(nodes[0].op, "Div+Relu+Add");
  EXPECT_EQ(nodes[0].precision, "f32");
  EXPECT_EQ(nodes[0].output_shape, Shape{7});
  EXPECT_EQ(session.profile(feed({1}), 3).size(), 1U);
  expect_error([&] { session.profile(feed({1}), 0); }, "at least 1");
}

TEST(Session, WritesToTheCallersBuffers) {
  const Session session = load(small_model());
  const Tensor buffer = Tensor::empty(DType::f32, {2});
  EXPECT_EQ(session.run(feed({-2, 4}), {}, {{"y", buffer}}).at(0).raw_data(), buffer.raw_data());
  expect_values(buffer, {-2, 6});
  expect_error([&] { session.run(feed({1, 2, 3}), {}, {{"y", buffer}}); }, "has shape [2]");
  expect_error(
      [&] {
        session.run({{"x", buffer[1].reshape({1})}}, {}, {{"y", buffer}});
      },
      "overlaps input");
}

// Protobuf libraries cannot write this one.
TEST(Session, RefusesSubgraphsThatWouldExhaustTheStack) {
  std::string graph;
  for (int depth = 0; depth < 2000; ++depth) {
    graph = bytes_field(1, bytes_field(5, bytes_field(6, graph)));  // Node, attribute, graph.
  }
  const std::string model =
      integer_field(1, 10) + bytes_field(7, graph) + bytes_field(8, integer_field(2, 21));
  expect_error([&] { load(model); }, "nested more than 32 deep");
}

// Nor these, though they would read them, and merge the parts.
TEST(Session, RefusesAMessageInSeveralParts) {
  const auto twice = [](uint32_t number) {
    return bytes_field(number, "") + bytes_field(number, "");
  };
  const auto expect_refused = [](const std::string& graph, const std::string& role) {
    const std::string model = integer_field(1, 10) + bytes_field(8, integer_field(2, 21)) +
                              bytes_field(7, graph + bytes_field(12, bytes_field(1, "x")));
    expect_error([&] { load(model); }, role + " is stored in several parts");
  };
  const auto input = [](const std::string& type) {
    return bytes_field(11, bytes_field(1, "x") + type);
  };
  const auto constant = [](const std::string& value) {
    return bytes_field(1, bytes_field(4, "Constant") + bytes_field(5, value));
  };
  expect_error([] { load(small_model() + small_model()); }, "the graph is stored in several parts");
  expect_refused(input(twice(2)), "a value's type");
  expect_refused(input(bytes_field(2, twice(1))), "a value's tensor type");
  expect_refused(input(bytes_field(2, bytes_field(1, twice(2)))), "a value's shape");
  expect_refused(constant(twice(5)), "an attribute's tensor");
  expect_refused(constant(twice(6)), "an attribute's graph");
}

TEST(Session, KeepsNoViewOfTheBytes) {
  // At one of these offsets the constant is aligned, and so is read in place.
  for (size_t offset = 0; offset < sizeof(float); ++offset) {
    std::string bytes = std::string(offset, ' ') + small_model();
    const Session session(bytes_of(bytes).subspan(offset), {.threads = 1});
    std::fill(bytes.begin(), bytes.end(), '\x7F');
    expect_values(session.run(feed({-2, 4})).at(0), {-2, 6});
  }
}

TEST(Session, IgnoresTheCallersRoundingMode) {
  ModelWriter writer;
  writer.input("x");
  writer.constant("one", {1});
  writer.constant("three", {3});
  writer.node("Div", {"one", "three"}, "third");
  writer.node("Div", {"third", "x"}, "y");
  const std::string model = writer.finish("y");
  const NamedTensors feeds = feed({1, 7});
  ASSERT_EQ(std::fesetround(FE_DOWNWARD), 0);
  const Tensor y = load(model).run(feeds).at(0);
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
  expect_values(y, {1.0F / 3, 1.0F / 3 / 7});
}

TEST(Session, ThreadsRunItAtOnceWithTheirOwnShapes) {
  const Session session = load(small_model());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (size_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&session, thread] {
      for (size_t run = 0; run < 200; ++run) {
        const size_t length = 1 + (thread + run / 3) % 5 * 40;
        const auto value = static_cast<double>(thread * 1000 + run);
        expect_values(session.run(feed(std::vector(length, value))).at(0),
                      std::vector(length, 1.5 * value));
      }
    });
  }
}

TEST(Session, RunsADeepChainGivenBackwards) {
  constexpr int kDepth = 50'000;
  ModelWriter writer;
  writer.input("x");
  for (int i = kDepth; i > 0; --i) writer.node("Add", {numbered(i - 1), "x"}, numbered(i));
  writer.node("Relu", {"x"}, numbered(0));
  expect_values(load(writer.finish(numbered(kDepth))).run(feed({2})).at(0), {2.0 * (kDepth + 1)});
}

}  // namespace
}  // namespace lowbit::test
