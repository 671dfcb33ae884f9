// Turns a decoder that was exported with its key-value cache among its inputs and outputs into one
// that the language-model engine runs.
#pragma once

#include "graph/decoder.h"
#include "graph/model.h"

namespace lowbit::passes {

/// The model is not optimised before or after. Its inputs are known by the names that
/// `transformers` gives them. The decoder takes as many tokens as the model has positions for, up
/// to `context_length`, or for 0 up to 131,072. Throws, naming the input or node, for any other
/// model.
graph::Decoder as_decoder(graph::Model model, size_t context_length);

}  // namespace lowbit::passes
