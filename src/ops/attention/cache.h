// The keys and values that a sequence has left in each layer, in the pages of
// kernels/cached_attention. The cache grows a page at a time, and so never moves.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/memory.h"
#include "kernels/cached_attention/cached_attention.h"
#include "lowbit/dtype.h"

namespace lowbit::ops {

/// What all the caches of one model have in common.
class CacheLayout {
 public:
  /// `type` is f16 or s8.
  explicit CacheLayout(DType type) : type_(type) {}

  void add_layer(size_t heads, size_t head_size);

  DType type() const { return type_; }
  const kernels::PageLayout& head(size_t layer) const { return layers_[layer].head; }
  size_t offset(size_t layer, size_t head) const {
    return layers_[layer].offset + head * layers_[layer].head.bytes;
  }
  /// Of all layers and heads together.
  size_t page_bytes() const { return page_bytes_; }

 private:
  struct Layer {
    kernels::PageLayout head;
    size_t offset;
  };

  DType type_;
  std::vector<Layer> layers_;
  size_t page_bytes_ = 0;
};

/// Copies share their pages until one of them writes, and may be used by different threads.
class Cache {
 public:
  explicit Cache(const CacheLayout& layout) : layout_(&layout) {}

  const CacheLayout& layout() const { return *layout_; }
  /// Readies these positions for writing. Those before them stay as they are.
  void open(size_t begin, size_t end);
  /// Frees the pages that are well beyond this many positions.
  void shrink(size_t length) noexcept;

  std::byte* page(size_t layer, size_t head, size_t number) const {
    return pages_[number]->data() + layout_->offset(layer, head);
  }

 private:
  const CacheLayout* layout_;
  std::vector<std::shared_ptr<AlignedBuffer>> pages_;
};

/// The rows that one sequence has in a step. Those of all sequences follow each other.
struct CachedRows {
  const Cache* cache;
  size_t first_position;
  size_t count;
};

/// What the attention of a step works on. It reaches the nodes as the bytes of an input.
using CacheBatch = std::span<const CachedRows>;

}  // namespace lowbit::ops
