// MaxPool and AveragePool, channels-last. The global pools are reductions.
#include "ops/pooling.h"

#include "nodes/checks.h"
#include "nodes/quantize.h"
#include "nodes/transpose.h"
#include "nodes/window.h"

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

class MaxPool final : public Pool, public MovesData {
 public:
  using Pool::Pool;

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

template <typename T>
Value* pool_channels_first(Import& import, Value* input) {
  return to_channels_first(
      import, import.add(import.make<T>(import.attributes), {to_channels_last(import, input)}));
}

}  // namespace

void import_max_pool(Import& import) {
  check_type(import.input(0), {DType::f32, DType::f16, DType::u8, DType::s8}, "the input");
  import.attributes.ignore("storage_order");  // Of the indices, which are refused if wanted.
  import.set_output(0, pool_channels_first<MaxPool>(import, import.input(0)));
}

void import_average_pool(Import& import) {
  check_type(import.input(0), {DType::f32, DType::f16}, "the input");
  import.set_output(0, pool_channels_first<AveragePool>(import, import.input(0)));
}

void import_qlinear_average_pool(Import& import) {
  Value* input = dequantized_input(import, 0);
  Value* result = import.attributes.flag("channels_last")
                      ? import.add(import.make<AveragePool>(import.attributes), {input})
                      : pool_channels_first<AveragePool>(import, input);
  quantize_output(import, result, 3);
}

}  // namespace lowbit::nodes
