// Reading the options of a custom operator: a FlexBuffer whose root maps names to values. Such a
// buffer is read from its end. Each value is stored in the width of its vector, and has a byte that
// gives its kind and, if it lies elsewhere, the width of its own elements.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "import/tflite/source.h"

namespace lowbit::tflite {

class FlexMap {
 public:
  explicit FlexMap(std::vector<std::byte> bytes);
  FlexMap(const FlexMap&) = delete;
  FlexMap& operator=(const FlexMap&) = delete;

  /// These throw if the key is missing and has no fallback.
  double real(std::string_view key, std::optional<double> fallback = {});
  int64_t integer(std::string_view key, std::optional<double> fallback = {});
  std::vector<int64_t> integers(std::string_view key);

 private:
  struct Item {
    uint64_t offset;
    uint64_t width;
    uint8_t packed_type;
  };

  uint64_t unsigned_at(uint64_t offset, uint64_t width);
  /// The offset of the first element of a vector or a map, and the number of its elements.
  std::pair<uint64_t, uint64_t> elements_of(Item vector);
  std::optional<Item> find(std::string_view key);
  double value_of(Item item, std::string_view key);

  std::vector<std::byte> bytes_;
  Source source_;
};

}  // namespace lowbit::tflite
