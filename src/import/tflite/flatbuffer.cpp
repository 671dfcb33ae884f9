#include "import/tflite/flatbuffer.h"

#include "base/error.h"
#include "base/memory_account.h"

namespace lowbit::tflite {
namespace {

uint64_t followed(Source& source, uint64_t offset) {
  return offset + source.number<uint32_t>(offset);
}

}  // namespace

Table::Table(Source& source, uint64_t offset)
    : source_(&source),
      start_(followed(source, offset)),
      vtable_(start_ - static_cast<uint64_t>(int64_t{source.number<int32_t>(start_)})),
      vtable_size_(source.number<uint16_t>(vtable_)) {}

uint64_t Table::locate(int field) const {
  const auto entry = static_cast<uint64_t>(field + 2) * sizeof(uint16_t);  // After two sizes.
  if (entry + sizeof(uint16_t) > vtable_size_) return 0;
  const auto distance = source_->number<uint16_t>(vtable_ + entry);
  return distance == 0 ? 0 : start_ + distance;
}

Table Table::table(int field) const {
  const uint64_t at = locate(field);
  return at == 0 ? Table() : Table(*source_, at);
}

Extent Table::extent(int field, size_t element_size) const {
  const uint64_t at = locate(field);
  if (at == 0) return {};
  const uint64_t start = followed(*source_, at);
  const Extent part = {start + sizeof(uint32_t), source_->number<uint32_t>(start)};
  source_->check(part.offset, part.count * element_size);
  return part;
}

Extent Table::claim(int field, size_t element_size, size_t cost) const {
  const Extent part = extent(field, element_size);
  if (part.count == 0) return part;
  source_->spend(part.count * cost);
  check_memory(part.count, cost);
  return part;
}

Table Table::item(int field, int64_t index, std::string_view role) const {
  const Extent part = extent(field, sizeof(uint32_t));
  require(index >= 0 && static_cast<uint64_t>(index) < part.count, "there is no ", role, " ", index,
          " among the ", part.count);
  return {*source_, part.offset + static_cast<uint64_t>(index) * sizeof(uint32_t)};
}

std::vector<Table> Table::tables(int field) const {
  constexpr size_t kBytesMadeOfATable = 256;
  const Extent part = claim(field, sizeof(uint32_t), kBytesMadeOfATable);
  std::vector<Table> items;
  items.reserve(part.count);
  for (uint64_t i = 0; i < part.count; ++i) {
    items.emplace_back(*source_, part.offset + i * sizeof(uint32_t));
  }
  return items;
}

std::string Table::string(int field) const {
  const std::vector<char> letters = vector<char>(field);
  return {letters.begin(), letters.end()};
}

}  // namespace lowbit::tflite
