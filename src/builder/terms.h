// Short forms for the few nodes that the builder and the importers put together most often.
#pragma once

#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/reduce/reduce.h"

namespace lowbit::terms {

using namespace nodes;  // NOLINT(google-build-using-namespace): these are made of its functions.
using graph::Value;
using ops::BinaryFunction;
using ops::UnaryFunction;

/// `value`, which is a constant afterwards if it can be computed now.
Value* settled(Value* value);

Value* plus(Builder& g, Value* a, Value* b);
Value* minus(Builder& g, Value* a, Value* b);
Value* times(Builder& g, Value* a, Value* b);
Value* over(Builder& g, Value* a, Value* b);
Value* is_below(Builder& g, Value* a, Value* b);
/// `function` of `a` and a constant of its type.
Value* with_number(Builder& g, BinaryFunction function, Value* a, double b);
/// The angle of the point (x, y), as C's `atan2` gives it for finite numbers.
Value* angle_of(Builder& g, Value* y, Value* x);

/// In `shape`, -1 takes what is left and 0 keeps a size.
Value* reshape(Builder& g, Value* x, const Ints& shape);
Value* unsqueeze(Builder& g, Value* x, const Ints& axes);
Value* squeeze(Builder& g, Value* x, const Ints& axes);
Value* transpose(Builder& g, Value* x, const AxisOrder& order);
Value* concat(Builder& g, const std::vector<Value*>& parts, int64_t axis);
Value* slice(Builder& g, Value* x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
Value* expand(Builder& g, Value* x, Value* shape);
/// Zeros in a shape that is a list of s64.
Value* zeros(Builder& g, DType type, Value* shape);
/// 0, 1 and so on, in s64. `count` is an s64 with one element.
Value* counting(Builder& g, Value* count);
/// Keeps the reduced axes.
Value* reduce(Builder& g, ops::Accumulation function, Value* x, const Ints& axes);

/// The size of an axis as a list of one s64, which is a constant if the size is known.
Value* size_of(Builder& g, Value* x, int64_t axis);
/// Reshapes to such sizes, keeping known all that are.
Value* reshape_to_sizes(Builder& g, Value* x, const std::vector<Value*>& sizes);

}  // namespace lowbit::terms
