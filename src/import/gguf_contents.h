// What a GGUF file says of itself, for those that need its tokenizer or want to describe it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "lowbit/tensor.h"

namespace lowbit {

struct GgufContents {
  /// A number is a tensor of rank 0, and a list of numbers one of rank 1.
  using Entry = std::variant<Tensor, std::string, std::vector<std::string>>;

  struct TensorInfo {
    std::string name;
    std::string_view type;  ///< Such as "Q4_K".
    Shape shape;            ///< Row-major, which is the reverse of the file's order.
    uint64_t bytes;
    size_t part;      ///< Of a split file.
    uint64_t offset;  ///< In that part.
  };

  std::map<std::string, Entry, std::less<>> metadata;
  std::vector<TensorInfo> tensors;
};

/// Reads no weights. Any part of a split file stands for them all.
GgufContents read_gguf_contents(const std::filesystem::path& path);

}  // namespace lowbit
