// Operators that compute nothing from their inputs' elements, or only give them another shape.
#include "import/onnx/operators/operators.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "tensor/packed.h"

namespace lowbit::onnx {
namespace {

Tensor constant_of(Attributes& attributes) {
  if (auto tensor = attributes.find<Tensor>("value")) return *tensor;
  if (auto tensor = attributes.find<Tensor>("sparse_value")) return *tensor;
  if (auto list = attributes.find<Ints>("value_ints")) return ops::vector_tensor(*list);
  if (auto list = attributes.find<std::vector<float>>("value_floats")) {
    return ops::vector_tensor(*list);
  }
  if (auto one = attributes.find<int64_t>("value_int")) {
    return ops::vector_tensor(Ints{*one}).reshape({});
  }
  if (auto one = attributes.find<float>("value_float")) return ops::filled(DType::f32, {}, *one);
  attributes.check_all_read();
  fail(ErrorCode::invalid_model, "it has no value");
}

void import_constant(Import& import) {
  import.set_output(0, import.constant(constant_of(import.attributes)));
}

void import_identity(Import& import) { import.set_output(0, import.input(0)); }

void import_shape(Import& import) {
  import.emit(
      shape_op(import.attributes.integer("start", 0), import.attributes.integer("end", INT64_MAX)),
      {import.input(0)});
}

void import_dropout(Import& import) {
  import.attributes.ignore("ratio");
  import.attributes.ignore("seed");
  Value* data = import.input(0);
  Value* ratio = import.optional_input(1);
  Value* training = import.optional_input(2);
  if (training && (!training->constant || training->constant->item() != 0)) {
    data = import.add(dropout_op(), {data, ratio, training});
  }
  import.set_output(0, data);
  if (!import.wants_output(1)) return;
  const DType type = import.opset() >= 10 ? DType::boolean : data->type.dtype;
  import.set_output(1, import.add(ones_like_op(type), {data}));
}

void import_reshape(Import& import) {
  check_index_type(import.input(1), "the shape");
  import.emit(reshape_op(import.attributes.flag("allowzero")), {import.input(0), import.input(1)});
}

void import_flatten(Import& import) {
  import.emit(flatten_op(import.attributes.integer("axis", 1)), {import.input(0)});
}

void import_squeeze(Import& import) {
  import.emit(squeeze_op(), {import.input(0), import.list_argument("axes", 13, 1)});
}

void import_unsqueeze(Import& import) {
  Value* axes = import.list_argument("axes", 13, 1);
  require(axes != nullptr, "the axes are missing");
  import.emit(unsqueeze_op(), {import.input(0), axes});
}

void import_constant_of_shape(Import& import) {
  check_index_type(import.input(0), "the shape");
  const std::optional<Tensor> value = import.attributes.find<Tensor>("value");
  Tensor element = value ? *value : ops::filled(DType::f32, {}, 0);
  const DType type = element.dtype();
  if (is_sub_byte(type)) element = ops::filled(unpacked_type(type), {}, element.item());
  Value* result = import.add(fill_op(element), {import.input(0)});
  import.set_output(0, cast(import, result, type));
}

void import_range(Import& import) {
  using enum DType;
  import.attributes.ignore("stash_type");  // Every float range is computed in f64.
  check_type(import.input(0), {f32, f16, f64, s16, s32, s64}, "the start");
  check_same_type(import.input(0), import.input(1), "the limit");
  check_same_type(import.input(0), import.input(2), "the delta");
  import.emit(range_op(), {import.input(0), import.input(1), import.input(2)});
}

void import_size(Import& import) { import.emit(size_op(), {import.input(0)}); }

void import_eye_like(Import& import) {
  const std::optional<int64_t> code = import.attributes.find<int64_t>("dtype");
  const DType type = code ? dtype_from_onnx(*code) : import.input(0)->type.dtype;
  import.emit(eye_like_op(type, import.attributes.integer("k", 0)), {import.input(0)});
}

void import_one_hot(Import& import) {
  import.emit(one_hot_op(import.attributes.integer("axis", -1)),
              {cast(import, import.input(0), DType::s64), import.input(1), import.input(2)},
              /*typed_like=*/2);
}

}  // namespace

std::vector<Operator> views_operators() {
  return {
      {"", "Constant", import_constant},
      {"", "ConstantOfShape", import_constant_of_shape},
      {"", "Dropout", import_dropout, Inputs::viewed},
      {"", "EyeLike", import_eye_like, Inputs::as_stored},
      {"", "Flatten", import_flatten, Inputs::viewed},
      {"", "Identity", import_identity, Inputs::any_kind},
      {"", "OneHot", import_one_hot, Inputs::viewed},
      {"", "Range", import_range},
      {"", "Reshape", import_reshape, Inputs::viewed},
      {"", "Shape", import_shape, Inputs::viewed},
      {"", "Size", import_size, Inputs::viewed},
      {"", "Squeeze", import_squeeze, Inputs::viewed},
      {"", "Unsqueeze", import_unsqueeze, Inputs::viewed},
  };
}

}  // namespace lowbit::onnx
