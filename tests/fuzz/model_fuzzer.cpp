// Loading and running. An input is a model whose initializers may be marked as its feeds
// (`kTensorRole`), so one mutation can change a feed, or turn it into a constant.
#include <algorithm>

#include "base/memory_account.h"
#include "fuzz/budget.h"
#include "fuzz/mutations.h"
#include "fuzz/same_bits.h"
#include "import/onnx/payloads.h"
#include "lowbit/error.h"
#include "support/model_writer.h"

namespace lowbit::fuzz {
namespace {

using Outputs = std::vector<Tensor>;

struct Case {
  std::string model;
  NamedTensors feeds;
  NamedTensors other_feeds;  ///< With other sizes where those are free, and with gaps.
};

Message declaration_of(const Message& tensor, Role role) {
  Message input{.number = kGraphInput, .kind = Kind::value_info};
  input.field(kName).bytes = tensor.text_of(kTensorName);
  Message& type = input.field(2).field(1);
  type.set_integers(1, {tensor.integer_of(kTensorType)});
  if (role == Role::no_rank) return input;
  Message& shape = type.field(2);
  for (const int64_t size : tensor.integers_of(kTensorDims)) {
    Message& dimension = shape.fields.emplace_back(Message{.number = 1});
    if (role == Role::fixed_shape) dimension.set_integers(1, {size});
  }
  return input;
}

Tensor shortened(const Tensor& feed, int64_t size) {
  Tensor view = feed;
  for (int axis = 0; axis < feed.rank(); ++axis) {
    if (feed.shape()[axis] == size) view = view.slice(axis, 1, size);
  }
  return view;
}

Case take_feeds(Message model) {
  const ChargeTo account(std::make_shared<MemoryAccount>(kMemoryLimit));
  Case taken;
  int64_t shortened_size = 0;
  for (Message* tensor : model.field(kModelGraph).all(kGraphInitializer)) {
    const auto role = static_cast<Role>(tensor->integer_of(kTensorRole) & 3);
    if (role == Role::constant) continue;
    const std::string encoded = encode(*tensor);
    onnx::Source source(test::bytes_of(encoded));
    const Tensor feed = onnx::read_tensor(test::bytes_of(encoded), source).clone();
    if (shortened_size == 0 && feed.rank() > 0) {
      shortened_size = feed.shape()[encoded.size() % feed.shape().size()];
    }
    const std::string name(tensor->text_of(kTensorName));
    taken.feeds[name] = feed;
    taken.other_feeds[name] = role == Role::fixed_shape ? feed : shortened(feed, shortened_size);
    *tensor = declaration_of(*tensor, role);
  }
  taken.model = encode(model);
  return taken;
}

bool is_quick(const Session& session, const NamedTensors& feeds) {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, feed] : feeds) shapes[name] = feed.shape();
  double operations = 0;
  try {
    for (const NodeReport& node : session.describe(shapes, few_steps()))
      operations += node.operations;
  } catch (const Error&) {
    return true;  // The shapes may depend on the feeds' elements.
  }
  return operations <= kMostOperations;
}

std::optional<Outputs> try_run(const Session& session, const NamedTensors& feeds) {
  try {
    return session.run(feeds, {}, {}, few_steps());
  } catch (const Error&) {
    return std::nullopt;
  }
}

Session load(const Case& loaded, int threads) {
  return Session(test::bytes_of(loaded.model), {.threads = threads, .memory_limit = kMemoryLimit});
}

void check(const Case& tried) {
  // Everything about the run follows from the model, so that a finding repeats.
  const size_t choice = std::hash<std::string>()(tried.model);
  use_backend(choice);
  const Session first = load(tried, 1);
  if (!is_quick(first, tried.feeds)) return;
  const Outputs expected = first.run(tried.feeds, {}, {}, few_steps());

  use_backend(choice >> 8);
  try {
    const Session second = load(tried, (choice >> 16) % 4 == 0 ? 3 : 1);
    // Whether this fails or not, it leaves another plan and a used arena behind.
    if (is_quick(second, tried.other_feeds)) try_run(second, tried.other_feeds);
    const Outputs outputs = second.run(tried.feeds, {}, {}, few_steps());
    // BitCast shows the payload of a NaN, which may differ.
    if (tried.model.find("BitCast") != std::string::npos) return;
    for (size_t i = 0; i < outputs.size(); ++i) {
      expect_same(expected[i], outputs[i], second.outputs()[i].name);
    }
  } catch (const Error& error) {
    // The memory that packing and workspaces take depends on the back end and the threads.
    if (error.code() != ErrorCode::limit_exceeded) report(error.what());
  }
}

}  // namespace
}  // namespace lowbit::fuzz

using namespace lowbit::fuzz;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::optional<Message> model = decode_model(data, size);
  if (!model) return -1;
  use_backend(0);
  try {
    check(take_feeds(std::move(*model)));
  } catch (const lowbit::Error& error) {
    if (*error.what() == '\0') report("an error has no message");
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  Dice dice(seed);
  std::optional<Message> model = decode_model(data, size);
  if (!model) return 0;
  do {
    const auto mutate = dice.one_in(2) ? mutate_tensors : mutate_nodes;
    (dice.one_in(20) ? mutate_field : mutate)(*model, dice);
  } while (dice.one_in(3));
  return write_model(*model, data, capacity);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size,
                                            const uint8_t* other_data, size_t other_size,
                                            uint8_t* out, size_t capacity, unsigned seed) {
  Dice dice(seed);
  std::optional<Message> model = decode_model(data, size);
  std::optional<Message> other = decode_model(other_data, other_size);
  // libFuzzer would graft half of the time, and few grafts have shapes that agree.
  if (!model || !other || !dice.one_in(6)) return 0;
  graft(*model, std::move(*other), dice);
  return write_model(*model, out, capacity);
}
// NOLINTEND(readability-identifier-naming)
