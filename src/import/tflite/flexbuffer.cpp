#include "import/tflite/flexbuffer.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace lowbit::tflite {
namespace {

enum FlexKind : uint8_t {
  kFlexInt = 1,
  kFlexUnsigned = 2,
  kFlexFloat = 3,
  kFlexMap = 9,
  kFlexVector = 10,
  kFlexInts = 11,
  kFlexUnsigneds = 12,
  kFlexBool = 26,
};

constexpr int flex_kind(uint8_t packed_type) { return packed_type >> 2; }
constexpr uint64_t flex_width(uint8_t packed_type) { return uint64_t{1} << (packed_type & 3); }

int64_t whole_option(double value, std::string_view key) {
  require(std::abs(value) <= INT32_MAX && value == std::floor(value), "the option ", key, " is ",
          value, ", but must be an integer of 32 bits");
  return static_cast<int64_t>(value);
}

}  // namespace

FlexMap::FlexMap(std::vector<std::byte> bytes) : bytes_(std::move(bytes)), source_(bytes_) {}

uint64_t FlexMap::unsigned_at(uint64_t offset, uint64_t width) {
  require(std::has_single_bit(width) && width <= sizeof(uint64_t), "the options are damaged");
  uint64_t value = 0;
  source_.read(offset, std::as_writable_bytes(std::span(&value, 1)).first(width));
  return value;
}

std::pair<uint64_t, uint64_t> FlexMap::elements_of(Item vector) {
  const uint64_t width = flex_width(vector.packed_type);
  const uint64_t first = vector.offset - unsigned_at(vector.offset, vector.width);
  const uint64_t count = unsigned_at(first - width, width);
  require(count <= bytes_.size(), "the options are damaged");
  source_.check(first, count * width);
  return {first, count};
}

std::optional<FlexMap::Item> FlexMap::find(std::string_view key) {
  if (bytes_.empty()) return {};
  const uint64_t root_width = unsigned_at(bytes_.size() - 1, 1);
  const Item root = {bytes_.size() - 2 - root_width, root_width,
                     source_.number<uint8_t>(bytes_.size() - 2)};
  require(flex_kind(root.packed_type) == kFlexMap, "the options are not a FlexBuffer map");
  const uint64_t width = flex_width(root.packed_type);
  const auto [values, count] = elements_of(root);
  // Before the map's length are the distance to its keys, and their width.
  const uint64_t keys = values - 3 * width - unsigned_at(values - 3 * width, width);
  const uint64_t key_width = unsigned_at(values - 2 * width, width);
  const std::string_view letters(reinterpret_cast<const char*>(bytes_.data()), bytes_.size());
  const std::string sought = std::string(key) + '\0';
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t entry = keys + i * key_width;
    const uint64_t name = entry - unsigned_at(entry, key_width);
    source_.check(name, 1);
    if (!letters.substr(name).starts_with(sought)) continue;
    return Item{values + i * width, width, source_.number<uint8_t>(values + count * width + i)};
  }
  return {};
}

double FlexMap::value_of(Item item, std::string_view key) {
  const uint64_t bits = unsigned_at(item.offset, item.width);
  const int kind = flex_kind(item.packed_type);
  if (kind == kFlexUnsigned || kind == kFlexBool) return static_cast<double>(bits);
  if (kind == kFlexInt) {
    const uint64_t unused = 64 - 8 * item.width;
    return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
  }
  require(kind == kFlexFloat && item.width >= sizeof(float), "the option ", key, " is no number");
  return item.width == sizeof(float) ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                     : std::bit_cast<double>(bits);
}

double FlexMap::real(std::string_view key, std::optional<double> fallback) {
  const std::optional<Item> item = find(key);
  require(item || fallback, "the option ", key, " is missing");
  return item ? value_of(*item, key) : *fallback;
}

int64_t FlexMap::integer(std::string_view key, std::optional<double> fallback) {
  return whole_option(real(key, fallback), key);
}

std::vector<int64_t> FlexMap::integers(std::string_view key) {
  const std::optional<Item> list = find(key);
  const int kind = list ? flex_kind(list->packed_type) : 0;
  require(kind >= kFlexVector && kind <= kFlexUnsigneds, "the option ", key,
          " must be a list of integers");
  const uint64_t width = flex_width(list->packed_type);
  const auto [first, count] = elements_of(*list);
  const auto shared_type =
      static_cast<uint8_t>((kind == kFlexInts ? kFlexInt : kFlexUnsigned) << 2);
  std::vector<int64_t> values;
  for (uint64_t i = 0; i < count; ++i) {
    const uint8_t type =
        kind == kFlexVector ? source_.number<uint8_t>(first + count * width + i) : shared_type;
    values.push_back(whole_option(value_of({first + i * width, width, type}, key), key));
  }
  return values;
}

}  // namespace lowbit::tflite
