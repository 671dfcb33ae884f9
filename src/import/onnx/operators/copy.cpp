// Operators that pick, repeat or rearrange elements.
#include "nodes/copy/copy.h"
#include "import/onnx/operators/operators.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::onnx {
namespace {

void import_concat(Import& import) {
  import.emit(concat_op(import.attributes.get<int64_t>("axis")), import.all_inputs());
}

void import_qlinear_concat(Import& import) {
  std::vector<Value*> parts = {dequantized_input(import, 2)};
  for (size_t i = 5; i < import.input_count(); i += 3) {
    parts.push_back(dequantized_input(import, i));
  }
  Value* whole = import.add(concat_op(import.attributes.get<int64_t>("axis")), parts);
  import.set_output(0, quantized_like(import, whole, 0, import.input(2)));
}

void import_gather(Import& import) {
  import.emit(gather_op(import.attributes.integer("axis", 0)), {import.input(0), import.input(1)});
}

void import_slice(Import& import) {
  std::vector<Value*> inputs = {import.input(0)};
  for (const char* name : {"starts", "ends", "axes", "steps"}) {
    inputs.push_back(import.list_argument(name, 10, inputs.size()));
  }
  require(inputs[1] && inputs[2], "the starts or the ends are missing");
  import.emit(slice_op(), inputs);
}

void import_transpose(Import& import) {
  const std::optional<Ints> order = import.attributes.find<Ints>("perm");
  if (!order) return import.emit(reverse_axes_op(), {import.input(0)});
  axis_mask(*order, order->size());
  import.emit(transpose_op({order->begin(), order->end()}), {import.input(0)});
}

void import_expand(Import& import) {
  check_index_type(import.input(1), "the shape");
  import.emit(expand_op(), {import.input(0), import.input(1)});
}

void import_tile(Import& import) {
  check_index_type(import.input(1), "the repeats");
  import.emit(tile_op(), {import.input(0), import.input(1)});
}

void import_split(Import& import) {
  const int64_t axis = import.attributes.integer("axis", 0);
  const std::vector inputs = {import.input(0), import.list_argument("split", 13, 1)};
  const size_t parts = import.output_count();
  const std::optional<int64_t> stated = import.attributes.find<int64_t>("num_outputs");
  require(!stated || *stated == static_cast<int64_t>(parts), "num_outputs is ", stated.value_or(0),
          ", but there are ", parts, " outputs");
  const std::vector<Value*> outputs =
      split(import, inputs[0], inputs[1], {axis, parts, stated.has_value()});
  for (size_t part = 0; part < parts; ++part) import.set_output(part, outputs[part]);
}

void import_pad(Import& import) {
  Value* data = import.input(0);
  std::vector inputs = {data, import.list_argument("pads", 11, 1)};
  require(inputs[1] != nullptr, "the pads are missing");
  if (import.opset() < 11) {
    const float value = import.attributes.real("value", 0);
    inputs.push_back(scalar_like(import, data, value));
  } else {
    inputs.insert(inputs.end(), {import.optional_input(2), import.optional_input(3)});
    check_same_type(data, inputs[2], "the constant");
    check_index_type(inputs[3], "the axes");
  }
  const auto mode =
      import.attributes.choice<PadMode>("mode", {"constant", "reflect", "edge", "wrap"});
  import.emit(pad_op(mode), inputs);
}

void import_center_crop_pad(Import& import) {
  check_index_type(import.input(1), "the shape");
  import.emit(pad_op(PadMode::centered), {import.input(0), import.input(1), nullptr,
                                          import.list_argument("axes", INT64_MAX, 3)});
}

void import_trilu(Import& import) {
  check_index_type(import.optional_input(1), "the diagonal");
  import.emit(triangle_op(import.attributes.flag("upper", true)),
              {import.input(0), import.optional_input(1)});
}

void import_reverse_sequence(Import& import) {
  const Ints axes = {import.attributes.integer("batch_axis", 1),
                     import.attributes.integer("time_axis", 0)};
  require(axes == Ints{0, 1} || axes == Ints{1, 0}, "the batch and time axes are ", axes,
          ", but must be 0 and 1 in either order");
  check_type(import.input(1), {DType::s64}, "the lengths");
  import.emit(reverse_sequences_op(axes[0] == 0), {import.input(0), import.input(1)});
}

void import_tensor_scatter(Import& import) {
  check_same_type(import.input(0), import.input(1), "the update");
  check_type(import.optional_input(2), {DType::s64}, "the write indices");
  const bool is_circular = import.attributes.choice("mode", {"linear", "circular"}) == 1;
  import.emit(cache_update_op(import.attributes.integer("axis", -2), is_circular),
              {import.input(0), import.input(1), import.optional_input(2)});
}

void import_scatter_items(Import& import, IndexForm form) {
  const auto combine = import.attributes.choice<ops::Combine>(
      "reduction", {"none", "add", "mul", "max", "min", "mean"});
  import.set_output(
      0, scatter(import, import.input(0), import.input(1), import.input(2), form, combine));
}

Value* flattened(Import& import, Value* value) {
  return import.add(reshape_op(), {value, list_of(import, {-1})});
}

void import_gather_elements(Import& import) {
  import.emit(gather_items_op(IndexForm{false, import.attributes.integer("axis", 0)}),
              {import.input(0), import.input(1)});
}

void import_gather_nd(Import& import) {
  import.emit(gather_items_op(IndexForm{true, import.attributes.integer("batch_dims", 0)}),
              {import.input(0), import.input(1)});
}

void import_scatter_elements(Import& import) {
  import_scatter_items(import, {false, import.attributes.integer("axis", 0)});
}

void import_scatter_nd(Import& import) { import_scatter_items(import, {true, 0}); }

void import_non_zero(Import& import) {
  import.emit(non_zero_op(), {cast(import, import.input(0), DType::boolean)});
}

void import_compress(Import& import) {
  Value* condition = import.input(1);
  check_type(condition, {DType::boolean}, "the condition");
  require(!condition->type.shape || condition->type.has_rank(1), "the condition must be a vector");
  const std::optional<int64_t> axis = import.attributes.find<int64_t>("axis");
  Value* data = axis ? import.input(0) : flattened(import, import.input(0));
  Value* indices = import.add(non_zero_op(), {flattened(import, condition)});
  import.emit(gather_op(axis.value_or(0)), {data, flattened(import, indices)});
}

template <bool ToSpace>
void import_block_shuffle(Import& import) {
  const bool channels_lead = import.attributes.choice("mode", {"DCR", "CRD"}) == 1;
  import.emit(
      block_shuffle_op({import.attributes.get<int64_t>("blocksize"), channels_lead, ToSpace}),
      {import.input(0)});
}

}  // namespace

std::vector<Operator> copy_operators() {
  return {
      {"", "CenterCropPad", import_center_crop_pad, Inputs::copied},
      {"", "Compress", import_compress, Inputs::copied},
      {"", "Concat", import_concat, Inputs::copied},
      {"", "DepthToSpace", import_block_shuffle<true>, Inputs::copied},
      {"", "Expand", import_expand, Inputs::copied},
      {"", "Gather", import_gather, Inputs::copied},
      {"", "GatherElements", import_gather_elements, Inputs::copied},
      {"", "GatherND", import_gather_nd, Inputs::copied},
      {"", "NonZero", import_non_zero},
      {"", "Pad", import_pad, Inputs::copied},
      {"", "ReverseSequence", import_reverse_sequence, Inputs::copied},
      {"", "Scatter", import_scatter_elements, Inputs::combined},
      {"", "ScatterElements", import_scatter_elements, Inputs::combined},
      {"", "ScatterND", import_scatter_nd, Inputs::combined},
      {"", "Slice", import_slice, Inputs::copied},
      {"", "SpaceToDepth", import_block_shuffle<false>, Inputs::copied},
      {"", "Split", import_split, Inputs::copied},
      {"", "TensorScatter", import_tensor_scatter, Inputs::copied},
      {"", "Tile", import_tile, Inputs::copied},
      {"", "Transpose", import_transpose, Inputs::copied},
      {"", "Trilu", import_trilu, Inputs::copied},
      {kMicrosoft, "QLinearConcat", import_qlinear_concat},
  };
}

}  // namespace lowbit::onnx
