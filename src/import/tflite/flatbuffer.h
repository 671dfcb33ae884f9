// Reading FlatBuffers. A table starts with the distance to its "vtable", which lists where in the
// table each field lies; a field that is not listed has its default. A string, a vector or another
// table is stored apart, and its field holds the distance to it. Fields are known by their numbers,
// which count from 0 in the order of the schema.
#pragma once

#include <string>
#include <vector>

#include "import/tflite/source.h"

namespace lowbit::tflite {

/// Where a vector's elements lie. They are known to be within the source.
struct Extent {
  uint64_t offset = 0;
  uint64_t count = 0;
};

class Table {
 public:
  /// An absent table, all of whose fields have their defaults.
  Table() = default;
  /// The table that the four bytes at `offset` lead to, such as a buffer's first four.
  Table(Source& source, uint64_t offset);

  bool is_present() const { return source_ != nullptr; }

  template <typename T>
  T number(int field, T fallback = {}) const {
    const uint64_t at = locate(field);
    return at == 0 ? fallback : source_->number<T>(at);
  }
  int64_t integer(int field, int32_t fallback = 0) const { return number(field, fallback); }
  int byte(int field) const { return number<uint8_t>(field); }
  bool flag(int field, bool fallback = false) const {
    return number<uint8_t>(field, fallback ? 1 : 0) != 0;
  }

  Table table(int field) const;
  Extent extent(int field, size_t element_size) const;
  /// One element of a vector of tables. `role` names them in the error, as in "buffer".
  Table item(int field, int64_t index, std::string_view role) const;
  std::vector<Table> tables(int field) const;
  std::string string(int field) const;

  template <typename T>
  std::vector<T> vector(int field) const {
    const Extent part = claim(field, sizeof(T), sizeof(T));
    std::vector<T> values(part.count);
    if (!values.empty()) source_->read(part.offset, std::as_writable_bytes(std::span(values)));
    return values;
  }
  /// A vector of `T`, widened.
  template <typename T = int32_t>
  std::vector<int64_t> integers(int field) const {
    const std::vector<T> values = vector<T>(field);
    return {values.begin(), values.end()};
  }

 private:
  /// The field's offset in the source, or 0.
  uint64_t locate(int field) const;
  /// The extent of a vector, each of whose elements will take `cost` bytes of memory.
  Extent claim(int field, size_t element_size, size_t cost) const;

  Source* source_ = nullptr;
  uint64_t start_ = 0;
  uint64_t vtable_ = 0;
  uint16_t vtable_size_ = 0;
};

}  // namespace lowbit::tflite
