// Pack and Unpack.
#include <bit>

#include "nodes/shaping.h"
#include "ops/quantize/digit_packing.h"

namespace lowbit::nodes {
namespace {

ops::DigitCode read_code(Attributes& attributes) {
  const std::optional<int64_t> bits = attributes.find<int64_t>("bits");
  require(!bits || (*bits >= 1 && *bits <= 8), "bits is ", bits.value_or(0),
          ", but must be from 1 to 8");
  const int64_t radix = bits ? int64_t{1} << *bits : attributes.get<int64_t>("radix");
  const int64_t group_size = bits ? 1 : attributes.get<int64_t>("group_size");
  require(radix >= 2 && radix <= 256 && group_size >= 1, "cannot pack groups of ", group_size,
          " digits of radix ", radix);
  int64_t numbers = 1;
  for (int64_t i = 0; i < group_size; ++i) numbers = checked_mul(numbers, radix);
  return {static_cast<uint64_t>(radix), static_cast<size_t>(group_size),
          static_cast<size_t>(std::bit_width(static_cast<uint64_t>(numbers - 1)))};
}

// It unpacks if it has a second input, the number of digits.
class Packing final : public ParameterizedOp {
 public:
  Packing(Attributes& attributes, DType word)
      : code_(read_code(attributes)), axis_(attributes.integer("axis", -1)), word_(word) {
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

void import_pack(Import& import) {
  check_type(import.input(0), {DType::u8}, "the input");
  const std::optional<int64_t> code = import.attributes.find<int64_t>("output_type");
  import.emit(import.make<Packing>(import.attributes, code ? dtype_from_onnx(*code) : DType::u8),
              {import.input(0)});
}

void import_unpack(Import& import) {
  check_index_type(import.input(1), "the count");
  import.emit(import.make<Packing>(import.attributes, import.input(0)->type.dtype),
              {import.input(0), import.input(1)});
}

}  // namespace lowbit::nodes
