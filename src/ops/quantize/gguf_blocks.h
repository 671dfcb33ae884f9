// The block formats of GGUF files, as ONNX's DequantizePacked names them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/gguf_product/gguf_product.h"
#include "ops/step.h"

namespace lowbit::ops {

struct GgufFormat {
  std::string_view name;
  size_t elements;
  size_t bytes;
  float (*decode)(const uint8_t* block, size_t element);
  std::optional<kernels::GgufType> type = {};  ///< Set if products can read it as it is.
};

/// Throws `unsupported` for an unknown name, and for the formats that index a grid of vectors.
const GgufFormat& gguf_format(std::string_view name);
/// Null for those.
const GgufFormat* find_gguf_format(std::string_view name);

/// Decodes the input's bytes to f32 of `shape`, which holds whole blocks.
Step decode_blocks_step(const GgufFormat& format, const Shape& shape);

}  // namespace lowbit::ops
