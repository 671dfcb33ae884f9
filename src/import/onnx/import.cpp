#include "import/onnx/import.h"

#include <algorithm>
#include <array>
#include <bitset>

#include "nodes/elementwise/elementwise.h"
#include "tensor/packed.h"

namespace lowbit::onnx {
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
                                      "inverse",
                                      "new_axis",
                                      "onesided",
                                      "periodic",
                                      "saturate",
                                      "sorted",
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

DType widened(DType type) { return is_half(type) ? DType::f32 : unpacked_type(type); }

// Once both are wide, the importer could no longer tell.
void check_unmixed(const std::vector<Value*>& inputs, DType stored) {
  for (const Value* input : inputs) {
    const DType type = input ? input->type.dtype : stored;
    require(type == stored || widened(type) != widened(stored), "the inputs are ", stored, " and ",
            type, ", but should be of one type");
  }
}

}  // namespace

Import::Import(HalfValues& halves, Origin origin, int64_t opset, std::vector<Value*> inputs,
               std::vector<bool> wanted, Inputs treatment)
    : Builder(halves.graph(), std::move(origin)),
      halves_(halves),
      opset_(opset),
      inputs_(std::move(inputs)),
      stored_types_(inputs_.size()),
      read_(inputs_.size()),
      wanted_(std::move(wanted)),
      outputs_(wanted_.size()) {
  using enum Inputs;
  if (treatment == any_kind) return;
  for (const Value* input : inputs_) {
    check_tensor(input);
    const bool computes = treatment == computed || treatment == mixed || treatment == combined;
    if (computes && input && is_minifloat(input->type.dtype)) {
      fail(ErrorCode::unsupported, "there is no arithmetic on ", input->type.dtype, " elements");
    }
  }
  if (treatment != as_stored) widen_inputs(treatment);
}

void Import::widen_inputs(Inputs treatment) {
  using enum Inputs;
  const auto is_result = [&](const Value* input) { return halves_.unrounded(input) != nullptr; };
  const bool widens_halves =
      (treatment != copied && treatment != viewed) || std::ranges::any_of(inputs_, is_result);
  const bool unpacks = treatment == combined || treatment == copied;
  std::bitset<256> is_checked;  // By type, so that a Concat of many inputs takes linear time.
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const DType type = inputs_[i] ? inputs_[i]->type.dtype : DType::f32;
    if (is_half(type) ? !widens_halves : !unpacks || !is_sub_byte(type)) continue;
    const auto code = static_cast<uint8_t>(type);
    if (!is_checked[code] && treatment != mixed && treatment != viewed)
      check_unmixed(inputs_, type);
    is_checked[code] = true;
    stored_types_[i] = type;
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (stored_types_[i]) inputs_[i] = cast(*this, widen(inputs_[i]), widened(*stored_types_[i]));
  }
}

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

std::vector<Value*> Import::all_inputs() {
  std::vector<Value*> inputs = {input(0)};
  for (size_t i = 1; i < input_count(); ++i) inputs.push_back(input(i));
  return inputs;
}

Value* Import::list_argument(std::string_view name, int64_t since, size_t index) {
  if (opset_ >= since) {
    check_index_type(optional_input(index), text("the ", name));
    return optional_input(index);
  }
  const std::optional<Ints> list = attributes.find<Ints>(name);
  return list ? list_of(*this, *list) : nullptr;
}

void Import::set_output(size_t index, Value* value, size_t typed_like) {
  if (index >= outputs_.size()) return;
  const auto type = typed_like < inputs_.size() ? stored_types_[typed_like] : std::nullopt;
  if (type && value->type.dtype == widened(*type)) {
    value = is_half(*type) ? halves_.narrow(origin(), value, *type) : cast(*this, value, *type);
  }
  outputs_[index] = value;
}

Node& Import::add_named(NewOp op, const std::vector<Value*>& inputs) {
  return add_node(named(origin().op, std::move(op)), inputs);
}

void Import::emit(NewOp op, const std::vector<Value*>& inputs, size_t typed_like) {
  const std::vector<Value*>& outputs = add_named(std::move(op), inputs).outputs();
  for (size_t i = 0; i < outputs.size(); ++i) set_output(i, outputs[i], typed_like);
}

Import Import::part(std::string_view op, int64_t opset, std::vector<Value*> inputs) {
  return {halves_, {origin().name, std::string(op), origin().half_type},
          opset,   std::move(inputs),
          {true},  Inputs::as_stored};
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

void check_tensor(const Value* input) {
  if (!input || input->type.is_tensor()) return;
  fail(ErrorCode::invalid_argument, "an input is ", kind_of(input->type), ", but must be a tensor");
}

std::optional<DType> read_type(Import& import, std::string_view name) {
  const int64_t code = import.attributes.integer(name, 0);
  return code == 0 ? std::nullopt : std::optional(dtype_from_onnx(code));
}

DType dtype_from_onnx(int64_t code) {
  using enum DType;
  // A name marks a type that lowbit lacks.
  // clang-format off
  static constexpr std::array<std::variant<DType, const char*>, 29> kTypes = {
      "undefined", f32, u8, s8, u16, s16, s32, s64, "string", boolean, f16, f64, u32, u64,
      "complex64", "complex128", bf16, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, u4, s4, f4e2m1,
      f8e8m0, u2, s2, "float6e2m3", "float6e3m2"};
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

}  // namespace lowbit::onnx
