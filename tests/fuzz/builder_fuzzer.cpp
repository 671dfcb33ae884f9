// The graph builder. The bytes choose calls, their operands among the values so far, and their
// options. A call that throws is skipped, since that must leave the builder usable.
#include "base/memory_account.h"
#include "fuzz/budget.h"
#include "fuzz/choices.h"
#include "fuzz/same_bits.h"
#include "lowbit/lowbit.hpp"
#include "tensor/dtype.h"

namespace lowbit::fuzz {
namespace {

using enum DType;
using Values = std::vector<Value>;

// The arguments of a function are evaluated in some order, which is the same in both runs.
class Author {
 public:
  explicit Author(Choices choices) : choose_(choices) {}

  std::vector<Tensor> build_and_run(int threads) {
    for (int i = choose_.byte() % 3; i >= 0; --i) add_input();
    add_calls(choose_.byte() % 12 + 1);
    for (int i = choose_.byte() % 2; i >= 0; --i) g_.output(std::to_string(i), any());
    const Session session = g_.build({.threads = threads, .memory_limit = kMemoryLimit, .seed = 1});
    std::map<std::string, Shape> shapes;
    for (const auto& [name, feed] : feeds_) shapes[name] = feed.shape();
    double operations = 0;
    for (const NodeReport& node : session.describe(shapes, few_steps()))
      operations += node.operations;
    if (operations > kMostOperations) return {};
    return session.run(feeds_, {}, {}, few_steps());
  }

 private:
  void add_input() {
    const DType type = choose_.type({f32, f32, f32, f16, u8, s8, s64});
    const std::string name = std::to_string(feeds_.size());
    const Tensor& feed = feeds_[name] = choose_.tensor(type, choose_.shape());
    std::vector<Axis> axes;
    for (const int64_t size : feed.shape()) axes.emplace_back(choose_.byte() % 4 == 3 ? -1 : size);
    values_.push_back(is_8_bit(type) ? g_.input(name, choose_.encoding(type), axes)
                                     : g_.input(name, type, axes));
  }

  void add_calls(int count) {
    constexpr Values (Author::*kFamilies[])() = {&Author::product,  &Author::image,
                                                 &Author::function, &Author::layer,
                                                 &Author::movement, &Author::general};
    for (; count > 0; --count) {
      try {
        for (const Value value : (this->*kFamilies[choose_.byte() % std::size(kFamilies)])()) {
          if (value) values_.push_back(value);
        }
      } catch (const Error& error) {
        if (*error.what() == '\0') report("an error has no message");
      }
    }
  }

  Value any() { return values_[values_.size() - 1 - choose_.byte() % values_.size()]; }
  Value perhaps() { return choose_.flag() ? any() : Value(); }
  int64_t small() { return choose_.number_below(3) % 4096 + 1; }
  int64_t axis() { return choose_.rarely() ? choose_.number() : choose_.byte() % 6 - 2; }

  template <typename Enum>
  Enum one_of(Enum last) {
    return static_cast<Enum>(choose_.byte() % (static_cast<int>(last) + 1));
  }

  Shape list(size_t count, int64_t least) {
    Shape numbers(count);
    for (int64_t& number : numbers) number = least + choose_.byte() % 3;
    return choose_.nearly(numbers);
  }

  size_t rank(Value x) { return g_.info(x).shape.value_or(std::vector<Dimension>()).size(); }
  size_t spatial(Value x) { return std::max<size_t>(rank(x), 2) - 2; }
  int64_t channels(Value x) {
    return rank(x) == 0 ? 1 : std::max<int64_t>(g_.info(x).shape->back().size, 1);
  }

  Value weights(const Shape& shape) {
    const DType type = choose_.type({f32, f32, f16, s8, u8, s4, u2, s32});
    Tensor tensor = choose_.tensor(type, choose_.nearly(shape));
    if (!is_float(type) && !choose_.rarely()) {
      tensor = tensor.with_quant_params(choose_.params(type, tensor.shape(), choose_.byte() % 2));
    }
    return g_.constant(tensor, one_of(Ownership::borrow));
  }
  Value bias(int64_t size) { return choose_.flag() ? weights({size}) : Value(); }

  ResultOptions result() {
    ResultOptions options;
    if (choose_.flag()) options.min = choose_.flag() ? 0 : -choose_.scale();
    if (choose_.flag()) options.encoding = choose_.encoding(choose_.type({u8, s8, s16, f16}));
    return options;
  }

  WindowOptions window(Value x) {
    if (choose_.flag()) return {.same_padding = choose_.flag()};
    return {list(spatial(x), 1), list(spatial(x), 1), list(2 * spatial(x), 0)};
  }

  Values product() {
    const Value x = any();
    const int64_t outputs = choose_.byte() % 20 + 1;
    const int64_t groups = choose_.flag() ? small() : 1;
    Shape shape = list(spatial(x), 1);
    shape.insert(shape.begin(), outputs);
    shape.push_back(channels(x) / std::max<int64_t>(groups, 1));
    switch (choose_.byte() % 4) {
      case 0:
        return {g_.matmul(x, weights({outputs, channels(x)}),
                          {bias(outputs), true, choose_.flag(), result()})};
      case 1:
        return {g_.convolution(
            x, weights(shape),
            {bias(outputs), groups, window(x),
             choose_.flag() ? one_of(WeightLayout::grsck) : WeightLayout::krsc, result()})};
      case 2:
        return {g_.transposed_convolution(
            x, weights(shape), {bias(outputs), groups, window(x), {}, choose_.rarely(), result()})};
      default:
        return {g_.matmul(x, any(), {perhaps(), choose_.flag(), choose_.flag(), result()})};
    }
  }

  Values image() {
    const Value x = any();
    const Shape sizes = list(spatial(x), 1);
    const PoolOptions pool = {window(x), choose_.flag(), choose_.flag(), result()};
    switch (choose_.byte() % 7) {
      case 0:
        return {g_.max_pool(x, sizes, pool)};
      case 1:
        return {g_.average_pool(x, sizes, pool)};
      case 2:
        return {g_.max_unpool(g_.max_pool(x, sizes), g_.max_pool_indices(x, sizes, pool), sizes)};
      case 3:
        return {g_.resize(x, {sizes,
                              {},
                              one_of(Interpolation::cubic),
                              one_of(Coordinates::asymmetric),
                              choose_.flag(),
                              result()})};
      case 4:
        return {g_.depth_to_space(x, small())};
      case 5:
        return {g_.space_to_depth(x, small())};
      default:
        return g_.detections(x, any(), {small(), small(), small(), small() - 1});
    }
  }

  Values function() {
    const Value x = any();
    switch (choose_.byte() % 8) {
      case 0:
        return {g_.unary(one_of(UnaryOp::bitwise_not), x, {.result = result()})};
      case 1:
        return {g_.binary(one_of(BinaryOp::greater_or_equal), x, any(), result())};
      case 2:
        return {g_.add(x, weights({channels(x)}), result())};
      case 3:
        return {g_.clamp(x, result())};
      case 4:
        return {g_.where(g_.cast(x, boolean), any(), any())};
      case 5:
        return {g_.cast(x, choose_.type({f32, f16, bf16, f64, s64}))};
      case 6:
        return {g_.with_encoding(g_.int_repr(x), choose_.encoding(g_.info(x).type))};
      default:
        return {g_.quantize(x, choose_.encoding(choose_.type({u8, s8, s4})))};
    }
  }

  Values layer() {
    const Value x = any();
    const int64_t width = channels(x);
    switch (choose_.byte() % 9) {
      case 0:
        return {g_.reduce(one_of(Reduce::max), x, {{axis()}, choose_.flag(), result()})};
      case 1:
        return {g_.arg_max(x, {axis()}), g_.top_k(x, small(), {axis(), choose_.flag()}).first};
      case 2:
        return {g_.softmax(x, {axis(), choose_.flag(), result()})};
      case 3:
        return {g_.layer_norm(x, bias(width), {bias(width)}), g_.rms_norm(x, perhaps())};
      case 4:
        return {g_.group_norm(x, small(), bias(width))};
      case 5:
        return {g_.batch_norm(x, weights({width}), weights({width}), bias(width))};
      case 6:
        return {g_.attention(x, any(), any(),
                             {perhaps(), small() - 1, small() - 1, choose_.flag(), small() - 1})};
      case 7:
        return {g_.rotary(x, any(), any(), {small(), small() - 1, choose_.flag()})};
      default: {
        const RecurrentCell cell = one_of(RecurrentCell::rnn_relu);
        const int64_t hidden = small();
        const int64_t rows = hidden * std::array{4, 3, 1, 1}[static_cast<size_t>(cell)];
        const Recurrence y = g_.recurrent(
            cell, x, weights({rows, width}), weights({rows, hidden}),
            {bias(rows), bias(rows), perhaps(), {}, perhaps(), choose_.flag(), choose_.flag()});
        return {y.sequence, y.hidden, y.cell};
      }
    }
  }

  Values movement() {
    const Value x = any();
    switch (choose_.byte() % 13) {
      case 12:
        return {g_.embedding_bag(choose_.flag() ? x : weights({4, 12}), g_.cast(any(), s64),
                                 {perhaps(), perhaps(), one_of(Reduce::max),
                                  choose_.flag() ? 0 : 1 << choose_.byte() % 4, choose_.flag()})};
      case 0:
        return {g_.reshape(x, list(choose_.byte() % 4, -1))};
      case 1:
        return {g_.flatten(x, axis(), axis())};
      case 2:
        return {g_.unflatten(x, axis(), choose_.nearly({small(), -1}))};
      case 3:
        return {g_.unsqueeze(x, {axis()}), g_.squeeze(x, {})};
      case 4:
        return {g_.transpose(x, list(rank(x), 0))};
      case 5:
        return {g_.broadcast(x, list(rank(x), 1))};
      case 6:
        return {g_.concat({x, any()}, axis())};
      case 7:
        return g_.split(x, axis(), list(2, 0));
      case 8:
        return {g_.slice(x, axis(), axis(), choose_.number(), axis())};
      case 9:
        return {g_.update_slice(x, any(), any())};
      case 10:
        return {g_.pad(x, list(2 * rank(x), -1), {one_of(Border::wrap), choose_.scale()})};
      default:
        return {g_.gather(choose_.flag() ? x : weights({4, 8}), g_.cast(any(), s64), axis())};
    }
  }

  Values general() {
    constexpr const char* kNames[] = {
        "Hardmax",        "Split",  "CumSum",          "Tile",
        "Shape",          "Unique", "LpNormalization", "RandomUniformLike",
        "SplitToSequence"};
    const GraphBody body = [&](const Values& parameters) {
      const size_t outer = values_.size();
      values_.insert(values_.end(), parameters.begin(), parameters.end());
      add_calls(choose_.byte() % 3);
      Values results = choose_.flag() ? Values{any(), any()} : Values{any()};
      if (!choose_.rarely()) values_.resize(outer);  // Any that stay are now mistakes.
      return results;
    };
    switch (++bodies_ > 4 ? 0 : choose_.byte() % 5) {
      case 0:
        return g_.onnx(kNames[choose_.byte() % std::size(kNames)], {any(), perhaps()},
                       choose_.flag() ? OnnxAttributes{{"axis", axis()}} : OnnxAttributes{},
                       {static_cast<size_t>(small())});
      case 1:
        return g_.if_else(g_.cast(g_.reduce(Reduce::max, any()), boolean), body, body);
      case 2:
        return g_.loop(g_.scalar(choose_.byte() % 4, s64), {}, {any()}, body);
      case 3:
        return g_.scan({any()}, {any()}, body);
      default:
        return g_.map_sequences({any()}, body);
    }
  }

  Choices choose_;
  GraphBuilder g_;
  Values values_;
  NamedTensors feeds_;
  int bodies_ = 0;
};

std::vector<Tensor> outputs_of(std::span<const uint8_t> bytes, int threads) {
  const ChargeTo account(std::make_shared<MemoryAccount>(4 * kMemoryLimit));
  return Author(Choices(bytes)).build_and_run(threads);
}

void check(std::span<const uint8_t> bytes) {
  const size_t choice =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  use_backend(choice);
  const std::vector<Tensor> expected = outputs_of(bytes, 1);
  use_backend(choice >> 8);
  try {
    const std::vector<Tensor> actual = outputs_of(bytes, (choice >> 16) % 8 == 0 ? 3 : 1);
    for (size_t i = 0; i < std::min(expected.size(), actual.size()); ++i)
      expect_same(expected[i], actual[i], "an output");
  } catch (const Error& error) {
    if (error.code() != ErrorCode::limit_exceeded) report(error.what());
  }
}

}  // namespace
}  // namespace lowbit::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    lowbit::fuzz::check({data, size});
  } catch (const lowbit::Error& error) {
    if (*error.what() == '\0') lowbit::fuzz::report("an error has no message");
  }
  return 0;
}
