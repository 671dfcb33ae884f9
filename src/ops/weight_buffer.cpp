#include "ops/weight_buffer.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "cache/steps.h"

namespace lowbit::ops {

struct WeightStore::Index : std::enable_shared_from_this<Index> {
  using Bytes = std::span<const std::byte>;
  struct ByContent {
    bool operator()(Bytes a, Bytes b) const {
      if (a.size() != b.size()) return a.size() < b.size();
      return a.data() != b.data() && std::memcmp(a.data(), b.data(), a.size()) < 0;
    }
  };

  std::map<Bytes, std::weak_ptr<const void>, ByContent> owners;
};

namespace {

using Bytes = WeightStore::Index::Bytes;

// Keeps listed bytes alive, and takes them off the list before they are freed.
struct Listed {
  explicit Listed(std::shared_ptr<const void> bytes_owner) : owner(std::move(bytes_owner)) {}
  Listed(const Listed&) = delete;
  Listed& operator=(const Listed&) = delete;
  ~Listed() {
    if (const std::shared_ptr<WeightStore::Index> open = index.lock()) open->owners.erase(place);
  }

  std::shared_ptr<const void> owner;
  std::weak_ptr<WeightStore::Index> index;
  decltype(WeightStore::Index::owners)::iterator place;
};

thread_local WeightStore::Index* current_index = nullptr;

bool is_worth_sharing(Bytes bytes) {
  return current_index != nullptr && bytes.size() >= kLeastSharedBytes;
}

bool goes_to_cache(Bytes bytes) {
  return bytes.size() >= cache::kLeastCachedBytes && cache::is_active();
}

std::shared_ptr<const std::byte> find_equal(Bytes bytes) {
  if (goes_to_cache(bytes)) return cache::shared(bytes, nullptr);
  if (!is_worth_sharing(bytes)) return {};
  const auto found = current_index->owners.find(bytes);
  if (found == current_index->owners.end()) return {};
  return {found->second.lock(), found->first.data()};
}

std::shared_ptr<const std::byte> share_bytes(Bytes bytes, std::shared_ptr<const void> owner) {
  if (goes_to_cache(bytes)) return cache::shared(bytes, std::move(owner));
  if (std::shared_ptr<const std::byte> equal = find_equal(bytes)) return equal;
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data()) % kAlignment == 0;
  if (!is_worth_sharing(bytes) || !is_aligned) return {owner, bytes.data()};
  const auto listed = std::make_shared<Listed>(std::move(owner));
  listed->place = current_index->owners.emplace(bytes, listed).first;
  listed->index = current_index->weak_from_this();
  return {listed, bytes.data()};
}

}  // namespace

WeightBuffer::WeightBuffer(AlignedBuffer buffer) : size_(buffer.size()) {
  const Bytes bytes(buffer.data(), buffer.size());
  data_ = share_bytes(bytes, std::make_shared<AlignedBuffer>(std::move(buffer)));
}

WeightBuffer::WeightBuffer(Bytes bytes, std::shared_ptr<const void> owner)
    : data_(share_bytes(bytes, std::move(owner))), size_(bytes.size()) {}

WeightBuffer WeightBuffer::copy_of(Bytes bytes) {
  WeightBuffer equal;
  equal.data_ = find_equal(bytes);
  equal.size_ = bytes.size();
  if (equal.data_) return equal;
  AlignedBuffer copy(bytes.size());
  std::copy(bytes.begin(), bytes.end(), copy.data());
  return WeightBuffer(std::move(copy));
}

Tensor shared_constant(const Tensor& tensor) {
  if (cache::is_active()) return cache::shared(tensor);
  if (!is_worth_sharing(bytes_of(tensor)) || tensor.is_quantized()) return tensor;
  const WeightBuffer shared(bytes_of(tensor), std::make_shared<Tensor>(tensor));
  return Tensor::wrap(const_cast<std::byte*>(shared.data()), tensor.dtype(), tensor.shape(), {},
                      [shared](void* /*data*/) {});
}

WeightStore::WeightStore()
    : index_(std::make_shared<Index>()), outer_(std::exchange(current_index, index_.get())) {}

WeightStore::~WeightStore() { current_index = outer_; }

}  // namespace lowbit::ops
