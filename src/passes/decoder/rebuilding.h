// Builds a `graph::Decoder` from the nodes of an exported one.
#pragma once

#include "graph/decoder.h"
#include "passes/decoder/attention_layers.h"

namespace lowbit::passes {

/// Takes the operators out of `model`. Throws, naming the node, if the logits depend on one that
/// has no place in a decoder.
Decoder rebuild(const ExportedDecoder& model, const Trials& trials);

}  // namespace lowbit::passes
