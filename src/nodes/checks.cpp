#include "nodes/checks.h"

#include <algorithm>

namespace lowbit::nodes {

void check_type(const Value* input, std::initializer_list<DType> types, std::string_view role) {
  if (!input || std::find(types.begin(), types.end(), input->type.dtype) != types.end()) return;
  std::string list;
  for (const DType type : types) list += text(list.empty() ? "" : ", ", type);
  fail(ErrorCode::unsupported, "the type of ", role, " is ", input->type.dtype,
       "; supported: ", list);
}

void check_floats(const Value* input, std::string_view role) {
  check_type(input, {DType::f32, DType::f16, DType::f64}, role);
}

void check_numbers(const Value* input, std::string_view role) {
  using enum DType;
  check_type(input, {f32, f16, f64, u8, s8, u16, s16, u32, s32, u64, s64}, role);
}

Value* scalar_like(Builder& g, const Value* other, double value) {
  return g.constant(ops::filled(other->type.dtype, {}, value));
}

void check_same_type(const Value* first, const Value* other, std::string_view role) {
  if (other == nullptr) return;
  require(other->type.dtype == first->type.dtype, "the type of ", role, " is ", other->type.dtype,
          ", but should be ", first->type.dtype);
}

void check_index_type(const Value* input, std::string_view role) {
  check_type(input, {DType::s32, DType::s64}, role);
}

Ints integers_of(const Tensor* list) {
  if (list == nullptr) return {};
  require(list->rank() <= 1, "a list of integers has the shape ", list->shape());
  return ops::elements_as<int64_t>(*list);
}

std::vector<bool> axis_mask(const Ints& axes, size_t rank) {
  std::vector<bool> mask(rank);
  for (const int64_t axis : axes) {
    require(!mask[normalize_axis(axis, rank)], "the axes ", axes, " name one axis twice");
    mask[normalize_axis(axis, rank)] = true;
  }
  return mask;
}

Value* list_of(Builder& g, const Ints& values) { return g.constant(ops::vector_tensor(values)); }

}  // namespace lowbit::nodes
