// Recognising Q and DQ nodes with one constant scale and zero point, between f32 and 8 bits.
#pragma once

#include <optional>

#include "nodes/quantize/quantize.h"
#include "passes/passes.h"

namespace lowbit::passes {

/// The encoding that `value` is dequantized from. The integers are its producer's first input.
std::optional<Encoding> dequantized_from(const Value& value);

/// The encoding that every reader of `value` quantizes it to.
std::optional<Encoding> quantized_to(const Value& value);

/// Removes those readers, now that the producer of `value` writes the integers itself.
void remove_quantizers(Graph& graph, Value& value);

}  // namespace lowbit::passes
