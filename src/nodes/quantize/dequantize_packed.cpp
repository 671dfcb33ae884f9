#include "nodes/quantize/quantize.h"
#include "ops/quantize/gguf_blocks.h"

namespace lowbit::nodes {
namespace {

class DequantizePacked final : public Op {
 public:
  DequantizePacked(const ops::GgufFormat& format, Shape shape)
      : format_(format),
        shape_(std::move(shape)),
        blocks_(static_cast<size_t>(element_count(shape_)) / format.elements) {
    require(!shape_.empty() && static_cast<size_t>(shape_.back()) % format.elements == 0,
            "the shape is ", shape_, ", but must end in a multiple of ", format.elements);
  }

  const ops::GgufFormat& format() const { return format_; }

  std::vector<TensorType> infer(const Node& /*node*/) const override {
    return {{DType::f32, shape_}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      const Shape expected = {static_cast<int64_t>(checked_mul(blocks_, format_.bytes))};
      require(shapes[0] == expected, "the input has shape ", shapes[0], ", but must have ",
              expected);
      return Binding{ops::decode_blocks_step(format_, shape_)};
    };
  }

 private:
  const ops::GgufFormat& format_;
  Shape shape_;
  size_t blocks_;
};

}  // namespace

NewOp dequantize_blocks_op(const ops::GgufFormat& format, Shape shape) {
  return make_op<DequantizePacked>(format, std::move(shape));
}

const ops::GgufFormat* dequantized_format(const Node& node) {
  const auto* op = node.trait<DequantizePacked>();
  return op ? &op->format() : nullptr;
}

}  // namespace lowbit::nodes
