// Weights in GGUF's block formats, and a tiny language model made of them.
#pragma once

#include <array>
#include <random>
#include <string>

#include "ops/quantize/gguf_blocks.h"

namespace lowbit::test {

struct BlockType {
  const char* name;
  uint32_t number;                   ///< In a file.
  std::array<size_t, 2> f16_scales;  ///< Their places in a block; twice the same if there is one.
};

inline constexpr auto kBlockTypes = std::to_array<BlockType>({
    {"gguf:q4_0", 2, {0, 0}},
    {"gguf:q4_1", 3, {0, 2}},
    {"gguf:q5_0", 6, {0, 0}},
    {"gguf:q5_1", 7, {0, 2}},
    {"gguf:q8_0", 8, {0, 0}},
    {"gguf:q2_k", 10, {80, 82}},
    {"gguf:q3_k", 11, {108, 108}},
    {"gguf:q4_k", 12, {0, 2}},
    {"gguf:q5_k", 13, {0, 2}},
    {"gguf:q6_k", 14, {208, 208}},
    {"gguf:iq4_nl", 20, {0, 0}},
    {"gguf:iq4_xs", 23, {0, 0}},
});

/// Random bytes, but for the f16 scales, which are small and of either sign.
std::string random_blocks(std::mt19937& random, const BlockType& type, size_t elements);

inline constexpr size_t kTinyVocabulary = 40;
inline constexpr size_t kTinyContext = 300;

/// A Llama of two layers with a matrix in each format. It is the same on every platform.
std::string tiny_language_model();

}  // namespace lowbit::test
