// Checks and conversions of inputs that many operators share. `role` names the input in messages,
// as in "the bias".
#pragma once

#include <initializer_list>
#include <string_view>

#include "nodes/import.h"
#include "ops/element_types.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::nodes {

/// Throws `unsupported` unless the input is left out or has one of these types.
void check_type(const Value* input, std::initializer_list<DType> types, std::string_view role);

void check_floats(const Value* input, std::string_view role);
/// Any type but boolean and the 4-bit ones.
void check_numbers(const Value* input, std::string_view role);

/// A constant of the type of `other`.
Value* scalar_like(Import& import, const Value* other, double value);

/// The type for the steps of a decomposed operator, so that f16 is rounded once.
constexpr DType computed_as(DType type) { return type == DType::f16 ? DType::f32 : type; }

/// Throws unless `other` is left out or has the type of `first`.
void check_same_type(const Value* first, const Value* other, std::string_view role);

/// Throws unless the input is left out or is s32 or s64.
void check_index_type(const Value* input, std::string_view role);

/// The elements of a list of axes, sizes or indices; none if it is null.
Ints integers_of(const Tensor* list);

/// A list that is the attribute `name` before opset `since`, and input `index` from then on. Null
/// if it is left out.
Value* list_argument(Import& import, std::string_view name, int64_t since, size_t index);

/// Which of `rank` axes are listed. Throws if one is out of range or repeated.
std::vector<bool> axis_mask(const Ints& axes, size_t rank);

/// The axis of the new input that was axis `axis` before `AnyLayout::adopt_layout`.
inline int64_t moved_axis(int64_t axis, const AxisOrder& order) {
  return order[normalize_axis(axis, order.size())];
}

/// The same axis as a negative number.
inline int64_t axis_from_end(int64_t axis, size_t rank) {
  return static_cast<int64_t>(normalize_axis(axis, rank)) - static_cast<int64_t>(rank);
}

/// The base of operators that need every input after the first by value.
class ParameterizedOp : public Op {
 public:
  Need need(const Node& /*node*/, size_t input) const override {
    return input == 0 ? Need::data : Need::value;
  }
};

}  // namespace lowbit::nodes
