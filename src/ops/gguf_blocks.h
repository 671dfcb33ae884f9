// The block formats of GGUF files, as ONNX's DequantizePacked names them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace lowbit::ops {

struct GgufFormat {
  std::string_view name;
  size_t elements;
  size_t bytes;
  float (*decode)(const uint8_t* block, size_t element);
};

/// Throws `unsupported` for an unknown name, and for the formats that index a grid of vectors.
const GgufFormat& gguf_format(std::string_view name);

}  // namespace lowbit::ops
