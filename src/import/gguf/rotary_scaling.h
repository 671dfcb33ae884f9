// The frequencies of a model's rotary embedding, with whatever scaling its file asks for.
#pragma once

#include "import/gguf/metadata.h"
#include "import/gguf/weights.h"
#include "ops/attention/rotary_angles.h"

namespace lowbit::gguf {

ops::RotaryFrequencies plain_frequencies(double base, size_t pairs);

/// Linear scaling, YaRN, Llama 3's divisors or LongRoPE's. It takes their tensors.
ops::RotaryFrequencies scaled_frequencies(const Metadata& config, Weights& weights, size_t pairs);

/// The context length before any scaling.
size_t original_length(const Metadata& config);

}  // namespace lowbit::gguf
