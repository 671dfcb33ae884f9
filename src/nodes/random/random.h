// Operators that draw new numbers in each run.
#pragma once

#include "nodes/checks.h"
#include "ops/random/random.h"

namespace lowbit::nodes {

/// What the one input of a random node is.
enum class ShapeFrom : uint8_t { sizes, like };

/// `type` is f32 or f64.
NewOp random_op(DType type, ShapeFrom from, ops::Distribution distribution,
                ops::RandomStream stream);

/// The input is logits, [batch, classes]. It gives [batch, samples] classes in s64.
NewOp multinomial_op(int64_t samples, ops::RandomStream stream);

}  // namespace lowbit::nodes
