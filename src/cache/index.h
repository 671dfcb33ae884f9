// What a file of packed weights holds: the bytes of some tensors, and then this index.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/digest.h"
#include "lowbit/tensor.h"

namespace lowbit::cache {

/// Stands for some bytes, whether or not they are at hand.
struct Content {
  Digest digest;
  uint64_t size = 0;

  auto operator<=>(const Content&) const = default;
};

struct Result {
  DType type;
  Shape shape;
  Content content;

  bool operator==(const Result&) const = default;
};

struct Index {
  /// What each step gave, by the digest of its recipe and its sources.
  std::map<Digest, std::vector<Result>> steps;
  /// Where the stored contents begin, at multiples of `kAlignment`.
  std::map<Content, uint64_t> offsets;
};

/// The bytes that end the file.
std::vector<std::byte> encode(const Index& index);
/// From the whole file. Throws unless all that is stored lies before the index.
Index decode(std::span<const std::byte> file);

}  // namespace lowbit::cache
