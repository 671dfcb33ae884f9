// Which axis of a value holds the tokens, and whether a node keeps them apart.
#pragma once

#include "passes/decoder/trials.h"

namespace lowbit::passes {

struct TokenAxis {
  size_t axis;
  int64_t rows;  ///< Each token has this many neighbouring indices.
  Shape shape;   ///< The value's, with `kUnknown` at the axis.
};

/// Throws unless one axis grows with the new tokens, and nothing else varies.
TokenAxis token_axis(const Trials& trials, const Value* value);

/// Throws unless each token's part of the results follows from its own part of the inputs, in the
/// same way for all tokens. `has_tokens` tells which of the inputs have such parts.
void check_token_wise(const Trials& trials, const Node& node, const std::vector<bool>& has_tokens);

/// Whether the output of such a node is its first input under another shape.
bool only_reshapes(const Trials& trials, const Node& node);

}  // namespace lowbit::passes
