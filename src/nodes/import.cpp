#include "nodes/import.h"

#include <array>

namespace lowbit::nodes {
namespace {

// These are defined for 0 and 1 alone, and runtimes disagree on what another value means.
void check_switches(Attributes& attributes) {
  for (const std::string_view name : {"align_corners",
                                      "allowzero",
                                      "antialias",
                                      "ceil_mode",
                                      "center_point_box",
                                      "count_include_pad",
                                      "exclude_outside",
                                      "exclusive",
                                      "fmod",
                                      "input_forget",
                                      "interleaved",
                                      "is_causal",
                                      "keepdims",
                                      "largest",
                                      "layout",
                                      "noop_with_empty_axes",
                                      "reverse",
                                      "select_last_index",
                                      "storage_order",
                                      "unidirectional"}) {
    const int64_t value = attributes.integer(name, 0);
    require(value == 0 || value == 1, name, " is ", value, ", but must be 0 or 1");
  }
}

}  // namespace

Import::Import(HalfValues& halves, Origin origin, int64_t opset, std::vector<Value*> inputs,
               std::vector<bool> wanted)
    : halves_(halves),
      graph_(halves.graph()),
      origin_(std::move(origin)),
      opset_(opset),
      inputs_(std::move(inputs)),
      read_(inputs_.size()),
      wanted_(std::move(wanted)),
      outputs_(wanted_.size()) {}

Value* Import::input(size_t index) {
  Value* value = optional_input(index);
  require(value != nullptr, "input ", index, " is missing");
  return value;
}

Value* Import::optional_input(size_t index) {
  if (index >= inputs_.size()) return nullptr;
  read_[index] = true;
  return inputs_[index];
}

void Import::set_output(size_t index, Value* value) {
  if (index < outputs_.size()) outputs_[index] = value;
}

Value* Import::add(NewOp op, const std::vector<Value*>& inputs) {
  return &graph_.insert(graph_.end(), origin_, std::move(op), inputs).output();
}

void Import::emit(NewOp op, const std::vector<Value*>& inputs) {
  const std::vector<Value*>& outputs = add(std::move(op), inputs)->producer->outputs();
  for (size_t i = 0; i < outputs.size(); ++i) set_output(i, outputs[i]);
}

Import Import::part(std::string_view op, int64_t opset, std::vector<Value*> inputs) {
  return {halves_,
          {origin_.name, std::string(op), origin_.half_type},
          opset,
          std::move(inputs),
          {true}};
}

std::vector<Value*> Import::finish() {
  attributes.check_all_read();
  check_switches(attributes);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    require(read_[i] || !inputs_[i], "the operator takes no input ", i, " in opset ", opset_);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (wanted_[i] && !outputs_[i]) fail(ErrorCode::unsupported, "output ", i, " is not supported");
  }
  return std::move(outputs_);
}

DType dtype_from_onnx(int64_t code) {
  using enum DType;
  // A name marks a type that lowbit lacks.
  // clang-format off
  static constexpr std::array<std::variant<DType, const char*>, 29> kTypes = {
      "undefined", f32, u8, s8, u16, s16, s32, s64, "string", boolean, f16, f64, u32, u64,
      "complex64", "complex128", bf16, "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
      "float8e5m2fnuz", u4, s4, "float4e2m1", "float8e8m0", u2, s2, "float6e2m3",
      "float6e3m2"};
  // clang-format on
  if (code < 0 || code >= std::ssize(kTypes)) {
    fail(ErrorCode::unsupported, "the element type number ", code, " is not supported");
  }
  const auto& type = kTypes[static_cast<size_t>(code)];
  if (const auto* name = std::get_if<const char*>(&type)) {
    fail(ErrorCode::unsupported, "the element type ", *name, " is not supported");
  }
  return std::get<DType>(type);
}

}  // namespace lowbit::nodes
