// Checks and conversions of inputs that many operators share. `role` names the input in messages,
// as in "the bias".
#pragma once

#include <initializer_list>
#include <string_view>

#include "graph/builder.h"
#include "graph/traits.h"
#include "ops/element_types.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::nodes {

using namespace graph;  // NOLINT(google-build-using-namespace): every node is written in its terms.
using graph::Value;     // And not the public handle of that name.

/// Throws `unsupported` unless the input is left out or has one of these types.
void check_type(const Value* input, std::initializer_list<DType> types, std::string_view role);

void check_floats(const Value* input, std::string_view role);
/// Any type but boolean and the 4-bit ones.
void check_numbers(const Value* input, std::string_view role);

/// A constant of the type of `other`.
Value* scalar_like(Builder& g, const Value* other, double value);
/// A constant list of axes, sizes or indices.
Value* list_of(Builder& g, const Ints& values);

/// Throws unless `other` is left out or has the type of `first`.
void check_same_type(const Value* first, const Value* other, std::string_view role);

/// Throws unless the input is left out or is s32 or s64.
void check_index_type(const Value* input, std::string_view role);

/// The elements of a list of axes, sizes or indices; none if it is null.
Ints integers_of(const Tensor* list);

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
