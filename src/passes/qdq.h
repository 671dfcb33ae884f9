// Recognising Q and DQ nodes with one constant scale and zero point, between f32 and 8 bits.
#pragma once

#include <optional>

#include "graph/traits.h"

namespace lowbit::passes {

/// The encoding that `value` is dequantized from. The integers are its producer's first input.
std::optional<Encoding> dequantized_from(const graph::Value& value);

/// The encoding that every reader of `value` quantizes it to.
std::optional<Encoding> quantized_to(const graph::Value& value);

/// Removes those readers, now that the producer of `value` writes the integers itself.
void remove_quantizers(graph::Graph& graph, graph::Value& value);

}  // namespace lowbit::passes
