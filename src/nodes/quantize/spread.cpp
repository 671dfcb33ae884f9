// Laying scales or zero points over their data, for conversions that are written as arithmetic.
#include <algorithm>

#include "nodes/quantize/quantize.h"
#include "ops/copy/copying.h"

namespace lowbit::nodes {
namespace {

class SpreadParameters final : public Op {
 public:
  explicit SpreadParameters(Spread spread) : spread_(spread) {}

  std::vector<TensorType> infer(const Node& node) const override {
    std::optional<Shape> shape = node.input_type(1).shape;
    if (!shape || spread_.block_size != 0) return {{DType::f32, shape}};
    const int64_t count = node.input_type(0).size();
    return {{DType::f32,
             count == kUnknown ? Shape(shape->size(), kUnknown) : along_axis(count, *shape)}};
  }

  Need need(const Node& /*node*/, size_t input) const override {
    return input == 0 ? Need::data : Need::shape;
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      if (spread_.block_size != 0) return Binding{over_blocks(shapes[0], shapes[1])};
      const int64_t count = element_count(shapes[0]);
      require(count == 1 || shapes[0].size() == 1, "the scale has shape ", shapes[0],
              ", but no block size");
      return view_binding(along_axis(count, shapes[1]));
    };
  }

 private:
  Shape along_axis(int64_t count, const Shape& data) const {
    Shape shape(data.size(), 1);
    if (count == 1) return shape;
    const size_t axis = normalize_axis(spread_.axis, data.size());
    require(data[axis] == count || data[axis] == kUnknown, "there are ", count, " scales for axis ",
            spread_.axis, " of the shape ", data);
    shape[axis] = count;
    return shape;
  }

  ops::Step over_blocks(const Shape& given, const Shape& data) const {
    // One value for the whole is one block of a vector.
    const bool is_single = element_count(given) == 1;
    const Shape shape = is_single ? Shape{element_count(data)} : data;
    const size_t axis = is_single ? 0 : normalize_axis(spread_.axis, data.size());
    const int64_t block = is_single ? INT64_MAX : spread_.block_size;
    Shape blocks = shape;
    blocks[axis] = ceil_div(shape[axis], block);
    require(is_single || given == blocks, "the scale has shape ", given, ", but the blocks have ",
            blocks);
    const auto run = [block, outer = ops::count_of(shape, 0, axis), length = shape[axis],
                      inner = ops::count_of(shape, axis + 1, shape.size())](
                         const ops::Buffers& buffers, Executor&) {
      const auto* from = static_cast<const float*>(buffers.inputs[0]);
      auto* to = static_cast<float*>(buffers.outputs[0]);
      for (size_t i = 0; i < outer; ++i) {
        for (int64_t left = length; left > 0; left -= block, from += inner) {
          for (int64_t copies = std::min(left, block); copies > 0; --copies)
            to = std::copy_n(from, inner, to);
        }
      }
    };
    return {.output_shape = data, .kernel = "copy", .run = run};
  }

  Spread spread_;
};

}  // namespace

NewOp spread_op(Spread spread) { return make_op<SpreadParameters>(spread); }

}  // namespace lowbit::nodes
