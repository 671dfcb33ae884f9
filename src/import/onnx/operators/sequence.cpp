// Sequences and optionals.
#include "nodes/sequence/sequence.h"

#include "import/onnx/operators/operators.h"

namespace lowbit::onnx {
namespace {

void import_sequence_empty(Import& import) {
  import.set_output(0, sequence_of(import, read_type(import, "dtype").value_or(DType::f32), {}));
}

void import_sequence_construct(Import& import) {
  import.set_output(0, sequence_of(import, import.input(0)->type.dtype, import.all_inputs()));
}

void import_sequence_length(Import& import) {
  import.set_output(0, sequence_length(import, import.input(0)));
}

void import_sequence_at(Import& import) {
  import.set_output(0, sequence_item(import, import.input(0), import.input(1)));
}

void import_sequence_insert(Import& import) {
  import.set_output(
      0, sequence_with(import, import.input(0), import.input(1), import.optional_input(2)));
}

void import_sequence_erase(Import& import) {
  import.set_output(0, sequence_without(import, import.input(0), import.optional_input(1)));
}

void import_concat_from_sequence(Import& import) {
  import.set_output(0,
                    joined_sequence(import, import.input(0), import.attributes.get<int64_t>("axis"),
                                    import.attributes.flag("new_axis")));
}

void import_split_to_sequence(Import& import) {
  import.set_output(0, split_to_sequence(import, import.input(0), import.optional_input(1),
                                         import.attributes.integer("axis", 0),
                                         import.attributes.flag("keepdims", true)));
}

void import_optional(Import& import) {
  if (Value* content = import.optional_input(0)) {
    import.attributes.ignore("type");
    return import.set_output(0, optional_of(import, content));
  }
  import.set_output(0, empty_optional(import, import.attributes.get<TensorType>("type")));
}

void import_optional_has_element(Import& import) {
  import.set_output(0, has_content(import, import.optional_input(0)));
}

void import_optional_get_element(Import& import) {
  import.set_output(0, content_of(import, import.input(0)));
}

}  // namespace

std::vector<Operator> sequence_operators() {
  return {
      {"", "ConcatFromSequence", import_concat_from_sequence, Inputs::any_kind},
      {"", "Optional", import_optional, Inputs::any_kind},
      {"", "OptionalGetElement", import_optional_get_element, Inputs::any_kind},
      {"", "OptionalHasElement", import_optional_has_element, Inputs::any_kind},
      {"", "SequenceAt", import_sequence_at, Inputs::any_kind},
      {"", "SequenceConstruct", import_sequence_construct, Inputs::as_stored},
      {"", "SequenceEmpty", import_sequence_empty},
      {"", "SequenceErase", import_sequence_erase, Inputs::any_kind},
      {"", "SequenceInsert", import_sequence_insert, Inputs::any_kind},
      {"", "SequenceLength", import_sequence_length, Inputs::any_kind},
      {"", "SplitToSequence", import_split_to_sequence, Inputs::as_stored},
  };
}

}  // namespace lowbit::onnx
