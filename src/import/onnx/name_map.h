// Looking up the names of values. The entries lie in one array: with the standard containers, a
// large graph's import mostly waits for their scattered nodes.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <string_view>
#include <variant>
#include <vector>

namespace lowbit::onnx {

template <typename T>
class NameMap {
 public:
  explicit NameMap(size_t expected = 0) : places_(std::bit_ceil(2 * expected + 16)) {
    entries_.reserve(expected + 8);
  }

  /// Returns false, and changes nothing, if the name is there already.
  bool insert(std::string_view name, T value = {}) {
    if (2 * entries_.size() >= places_.size()) grow();
    const uint32_t hash = hash_of(name);
    Place& place = places_[place_of(name, hash)];
    if (place.entry != kEmpty) return false;
    entries_.push_back({name, value});
    place = {hash, static_cast<uint32_t>(entries_.size() - 1)};
    return true;
  }

  /// Null if the name is not there. Valid until the next insertion.
  const T* find(std::string_view name) const {
    const uint32_t entry = places_[place_of(name, hash_of(name))].entry;
    return entry == kEmpty ? nullptr : &entries_[entry].value;
  }
  bool contains(std::string_view name) const { return find(name) != nullptr; }

 private:
  static constexpr uint32_t kEmpty = ~uint32_t{0};

  struct Place {
    uint32_t hash = 0;
    uint32_t entry = kEmpty;
  };
  struct Entry {
    std::string_view name;
    [[no_unique_address]] T value;
  };

  static uint32_t hash_of(std::string_view name) {
    return static_cast<uint32_t>(std::hash<std::string_view>()(name));
  }

  // The place of the name, or the empty one that it would get.
  size_t place_of(std::string_view name, uint32_t hash) const {
    for (size_t probe = hash;; ++probe) {
      const size_t index = probe & (places_.size() - 1);
      const Place& place = places_[index];
      if (place.entry == kEmpty || (place.hash == hash && entries_[place.entry].name == name)) {
        return index;
      }
    }
  }

  void grow() {
    NameMap larger(2 * entries_.size() - 8);
    for (const Entry& entry : entries_) larger.insert(entry.name, entry.value);
    *this = std::move(larger);
  }

  std::vector<Place> places_;  // A power of two, of which at most half are taken.
  std::vector<Entry> entries_;
};

using NameSet = NameMap<std::monostate>;

}  // namespace lowbit::onnx
