#include "nodes/signal/signal.h"

#include "nodes/shaping.h"
#include "ops/signal/spectra.h"

namespace lowbit::nodes {
namespace {

std::optional<int64_t> length_of(const Tensor* length) {
  return length ? std::optional(integer_of(*length, "the length")) : std::nullopt;
}

class Dft final : public ParameterizedOp {
 public:
  Dft(bool is_inverse, bool is_one_sided) : is_inverse_(is_inverse), is_one_sided_(is_one_sided) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::f32, DType::f64}, "the input");
    check_index_type(node.input(1), "the length");
    check_index_type(node.input(2), "the axis");
    const TensorType& input = node.input_type(0);
    if (!input.shape) return {input};
    const std::optional<Values> values = constant_values(node);
    return {{input.dtype, values ? ops::dft_shape(spec_of(*values), *input.shape)
                                 : unknown_sizes(std::ssize(*input.shape))}};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    return
        [type = node.input_type(0).dtype, spec = spec_of(values)](std::span<const Shape> shapes) {
          return Binding{ops::dft_step(type, spec, shapes[0])};
        };
  }

 private:
  ops::DftSpec spec_of(const Values& values) const {
    return {integer_of(*values[2], "the axis"), length_of(values[1]), is_inverse_, is_one_sided_};
  }

  bool is_inverse_;
  bool is_one_sided_;
};

class Stft final : public Op {
 public:
  enum Input : size_t { kSignal, kHop, kWindow, kLength };

  explicit Stft(bool is_one_sided) : is_one_sided_(is_one_sided) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(kSignal), {DType::f32, DType::f64}, "the signal");
    check_same_type(node.input(kSignal), node.input(kWindow), "the window");
    check_index_type(node.input(kHop), "the frame step");
    check_index_type(node.input(kLength), "the frame length");
    const TensorType& signal = node.input_type(kSignal);
    const int64_t length =
        length_of(node.constant(kLength))
            .value_or(node.input(kWindow) ? node.input_type(kWindow).size() : kUnknown);
    const int64_t hop = length_of(node.constant(kHop)).value_or(kUnknown);
    Shape shape = {signal.dimension(0), kUnknown, kUnknown, 2};
    if (length > 0) shape[2] = is_one_sided_ ? length / 2 + 1 : length;
    if (length > 0 && hop > 0 && signal.dimension(1) >= length) {
      shape[1] = (signal.dimension(1) - length) / hop + 1;
    }
    return {{signal.dtype, shape}};
  }

  Need need(const Node& /*node*/, size_t input) const override {
    return input == kSignal || input == kWindow ? Need::data : Need::value;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    const ops::StftSpec spec = {integer_of(*values[kHop], "the frame step"),
                                length_of(values[kLength]), is_one_sided_};
    return [type = node.input_type(kSignal).dtype, spec](std::span<const Shape> shapes) {
      return Binding{ops::stft_step(type, spec, shapes)};
    };
  }

 private:
  bool is_one_sided_;
};

class CosineWindow final : public ComputedOp {
 public:
  explicit CosineWindow(const ops::CosineWindow& window) : window_(window) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_index_type(node.input(0), "the size");
    return {{DType::f64, Shape{kUnknown}}};
  }

 private:
  Tensor compute(const Values& values) const override {
    return ops::cosine_window(window_, integer_of(*values[0], "the size"));
  }

  ops::CosineWindow window_;
};

class MelFilters final : public ComputedOp {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    for (size_t i = 0; i < 3; ++i) check_index_type(node.input(i), "a size or the sample rate");
    for (size_t i = 3; i < 5; ++i) check_floats(node.input(i), "an edge");
    return {{DType::f64, Shape{kUnknown, kUnknown}}};
  }

 private:
  Tensor compute(const Values& values) const override {
    return ops::mel_filters(
        {integer_of(*values[0], "the number of bands"), integer_of(*values[1], "the length"),
         integer_of(*values[2], "the sample rate"), values[3]->item(), values[4]->item()});
  }
};

}  // namespace

NewOp dft_op(bool is_inverse, bool is_one_sided) { return make_op<Dft>(is_inverse, is_one_sided); }
NewOp stft_op(bool is_one_sided) { return make_op<Stft>(is_one_sided); }
NewOp window_op(const ops::CosineWindow& window) { return make_op<CosineWindow>(window); }
NewOp mel_filters_op() { return make_op<MelFilters>(); }

}  // namespace lowbit::nodes
