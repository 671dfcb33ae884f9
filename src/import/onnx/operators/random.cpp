// Operators that draw random numbers.
#include "nodes/random/random.h"

#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::onnx {
namespace {

ops::RandomStream read_stream(Import& import) {
  return {import.attributes.find<float>("seed"), (*import.random_nodes)++};
}

ops::Distribution read_distribution(Attributes& attributes, bool is_normal) {
  if (is_normal) return {true, attributes.real("mean", 0), attributes.real("scale", 1)};
  const double low = attributes.real("low", 0);
  return {false, low, attributes.real("high", 1) - low};
}

template <bool IsNormal, ShapeFrom From>
void import_random(Import& import) {
  const bool is_like = From == ShapeFrom::like;
  Value* shape = is_like ? import.input(0) : list_of(import, import.attributes.get<Ints>("shape"));
  const DType type = read_type(import, "dtype").value_or(is_like ? shape->type.dtype : DType::f32);
  require(is_float(type), "the output type is ", type, ", but must be a float type");
  NewOp op = random_op(is_half(type) ? DType::f32 : type, From,
                       read_distribution(import.attributes, IsNormal), read_stream(import));
  Value* numbers = import.add(std::move(op), {shape});
  import.set_output(0, is_half(type) ? import.narrow(numbers, type) : numbers);
}

void import_bernoulli(Import& import) {
  const DType type = read_type(import, "dtype").value_or(import.input(0)->type.dtype);
  Value* chances = import.widen(import.input(0));
  check_floats(chances, "the input");
  Value* uniform = import.add(
      random_op(chances->type.dtype, ShapeFrom::like, {false, 0, 1}, read_stream(import)),
      {chances});
  import.set_output(0, cast(import, Formula(import)("Less", {uniform, chances}), type));
}

void import_multinomial(Import& import) {
  const DType type = read_type(import, "dtype").value_or(DType::s32);
  require(type == DType::s32 || type == DType::s64, "the output type is ", type,
          ", but must be s32 or s64");
  NewOp op = multinomial_op(import.attributes.integer("sample_size", 1), read_stream(import));
  import.set_output(0, cast(import, import.add(std::move(op), {import.input(0)}), type));
}

}  // namespace

std::vector<Operator> random_operators() {
  return {
      {"", "Bernoulli", import_bernoulli, Inputs::as_stored},
      {"", "Multinomial", import_multinomial},
      {"", "RandomNormal", import_random<true, ShapeFrom::sizes>},
      {"", "RandomNormalLike", import_random<true, ShapeFrom::like>, Inputs::as_stored},
      {"", "RandomUniform", import_random<false, ShapeFrom::sizes>},
      {"", "RandomUniformLike", import_random<false, ShapeFrom::like>, Inputs::as_stored},
  };
}

}  // namespace lowbit::onnx
