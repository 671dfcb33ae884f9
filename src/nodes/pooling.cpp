// MaxPool, AveragePool and the Lp pools, channels-last. The other global pools are reductions.
#include "ops/image/pooling.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/quantize.h"
#include "nodes/transpose.h"
#include "nodes/window.h"
#include "ops/fallback/pooling.h"

namespace lowbit::nodes {
namespace {

class Pool : public Op {
 public:
  explicit Pool(Attributes& attributes) : window_(read_window(attributes)) {
    require(!window_.kernel.empty(), "the attribute \"kernel_shape\" is missing");
    // ONNX's sizes under auto_pad are the same in both modes.
    const std::string mode = attributes.find<std::string>("auto_pad").value_or("");
    window_.ceil_mode = attributes.flag("ceil_mode") && (mode.empty() || mode == "NOTSET");
  }

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& input = node.input_type(0);
    return {{input.dtype, windowed_shape(window_, input, input.dimension(-1))}};
  }

 protected:
  ops::Window window_;
};

// Whether a window might lie in the padding, or step over the whole input.
bool may_miss_input(const ops::Window& window, const TensorType& input) {
  const size_t rank = window.kernel.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t padding =
        window.padding.empty() ? 0 : std::max(window.padding[axis], window.padding[rank + axis]);
    if (padding == 0 && window.auto_pad == ops::AutoPad::none) continue;
    const int64_t dilation = window.dilations.empty() ? 1 : window.dilations[axis];
    const int64_t size = input.dimension(static_cast<int64_t>(axis) + 1);
    if (ceil_div(padding, dilation) >= window.kernel[axis]) return true;
    if (size == kUnknown ? dilation > 1 : size < dilation) return true;
  }
  return false;
}

class MaxPool final : public Pool, public MovesData {
 public:
  using Pool::Pool;

  // The maximum of padding alone is no element of the input.
  size_t moved_inputs(const Node& node) const override {
    return may_miss_input(window_, node.input_type(0)) ? 0 : 1;
  }
  bool keeps_every_element() const override { return false; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return binder_of(ops::prepare_max_pool({window_, node.writes().type}));
  }
};

class AveragePool final : public Pool, public HasIntegerForm {
 public:
  explicit AveragePool(Attributes& attributes)
      : Pool(attributes), count_include_pad_(attributes.flag("count_include_pad")) {}

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return binder_of(
        ops::prepare_average_pool({window_, node.reads(0), node.writes(), count_include_pad_}));
  }

 private:
  bool count_include_pad_;
};

class FallbackPool final : public Pool {
 public:
  FallbackPool(Attributes& attributes, ops::FallbackPool function, double power)
      : Pool(attributes), function_(function), power_(power) {}

  std::vector<TensorType> infer(const Node& node) const override {
    return {{ops::gives_indices(function_) ? DType::s64 : DType::f64, Pool::infer(node)[0].shape}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      return Binding{
          ops::fallback_pool_step(function_, resolve_window(window_, shapes[0]), power_)};
    };
  }

 private:
  ops::FallbackPool function_;
  double power_;
};

class GlobalLpPool final : public Op {
 public:
  explicit GlobalLpPool(double power) : power_(power) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    return {{DType::f64, shape ? std::optional(pooled(*shape)) : std::nullopt}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      const Shape& input = shapes[0];
      const Shape output = pooled(input);
      const int64_t cells = element_count(std::span(input).subspan(1, input.size() - 2));
      const ops::WindowGeometry geometry{input.front(), {}, {}, {.input = cells, .kernel = cells},
                                         input.back(),  1};
      Binding binding{ops::fallback_pool_step(ops::FallbackPool::norm, geometry, power_)};
      binding.step.output_shape = output;
      return binding;
    };
  }

 private:
  static Shape pooled(Shape shape) {
    require(shape.size() > 2, "the input has rank ", shape.size(), ", and so no spatial axes");
    std::fill(shape.begin() + 1, shape.end() - 1, 1);
    return shape;
  }

  double power_;
};

template <typename T>
Value* pool_channels_first(Import& import, Value* input) {
  return to_channels_first(
      import, import.add(import.make<T>(import.attributes), {to_channels_last(import, input)}));
}

Value* pool_in_f64(Import& import, NewOp op) {
  Value* input = cast(import, to_channels_last(import, import.input(0)), DType::f64);
  return to_channels_first(import, import.add(std::move(op), {input}));
}

Value* plain_pool(Import& import, ops::FallbackPool function) {
  return pool_in_f64(import, import.make<FallbackPool>(import.attributes, function, 1));
}

double read_power(Import& import) {
  const int64_t power = import.attributes.integer("p", 2);
  require(power >= 1, "p is ", power, ", but must be at least 1");
  return static_cast<double>(power);
}

void emit_norm(Import& import, NewOp op) {
  check_floats(import.input(0), "the input");
  import.set_output(0,
                    cast(import, pool_in_f64(import, std::move(op)), import.input(0)->type.dtype));
}

}  // namespace

void import_max_pool(Import& import) {
  using enum DType;
  Value* input = import.input(0);
  check_type(input, {f32, f16, f64, u8, s8}, "the input");
  import.set_output(0, input->type.dtype == f64 ? plain_pool(import, ops::FallbackPool::max)
                                                : pool_channels_first<MaxPool>(import, input));
  const bool is_reversed = import.attributes.flag("storage_order");
  if (!import.wants_output(1)) return;
  import.set_output(1, plain_pool(import, is_reversed ? ops::FallbackPool::reversed_index
                                                      : ops::FallbackPool::index));
}

void import_average_pool(Import& import) {
  Value* input = import.input(0);
  check_floats(input, "the input");
  if (input->type.dtype != DType::f64) {
    return import.set_output(0, pool_channels_first<AveragePool>(import, input));
  }
  import.set_output(0, plain_pool(import, import.attributes.flag("count_include_pad")
                                              ? ops::FallbackPool::average_with_padding
                                              : ops::FallbackPool::average));
}

void import_lp_pool(Import& import) {
  emit_norm(import, import.make<FallbackPool>(import.attributes, ops::FallbackPool::norm,
                                              read_power(import)));
}

void import_global_lp_pool(Import& import) {
  emit_norm(import, import.make<GlobalLpPool>(read_power(import)));
}

void import_qlinear_average_pool(Import& import) {
  Value* input = dequantized_input(import, 0);
  Value* result = import.attributes.flag("channels_last")
                      ? import.add(import.make<AveragePool>(import.attributes), {input})
                      : pool_channels_first<AveragePool>(import, input);
  quantize_output(import, result, 3);
}

}  // namespace lowbit::nodes
