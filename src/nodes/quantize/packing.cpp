// Pack and Unpack.
#include "nodes/quantize/quantize.h"
#include "nodes/shaping.h"
#include "ops/quantize/digit_packing.h"

namespace lowbit::nodes {
namespace {

class Packing final : public ParameterizedOp {
 public:
  Packing(const ops::DigitCode& code, int64_t axis, DType word)
      : code_(code), axis_(axis), word_(word) {
    require(word == DType::u8 || word == DType::u32, "the words are ", word,
            ", but must be u8 or u32");
  }

  std::vector<TensorType> infer(const Node& node) const override {
    std::optional<Shape> shape = node.input_type(0).shape;
    if (shape) (*shape)[normalize_axis(axis_, shape->size())] = kUnknown;
    return {{node.input(1) ? DType::u8 : word_, shape}};
  }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    std::optional<int64_t> count;
    if (values[1]) count = integer_of(*values[1], "the count");
    require(count.value_or(0) >= 0, "the count is ", count.value_or(0));
    return [this, count](std::span<const Shape> shapes) {
      return Binding{ops::digit_packing_step(code_, word_, shapes[0], axis_, count)};
    };
  }

 private:
  ops::DigitCode code_;
  int64_t axis_;
  DType word_;
};

}  // namespace

NewOp packing_op(const ops::DigitCode& code, int64_t axis, DType word) {
  return make_op<Packing>(code, axis, word);
}

}  // namespace lowbit::nodes
