// The bytes of a model, from a file or from memory. Every read is checked against their end. A file
// is read piece by piece, so that its weights are in memory only once.
#pragma once

#include <array>
#include <bit>
#include <memory>
#include <unordered_map>

#include "base/input_file.h"

namespace lowbit::tflite {

static_assert(std::endian::native == std::endian::little, "numbers are copied as they are stored");

class Source {
 public:
  explicit Source(const std::filesystem::path& path);
  explicit Source(std::span<const std::byte> bytes) : bytes_(bytes), size_(bytes.size()) {}

  /// Throws unless there are `size` bytes at `offset`.
  void check(uint64_t offset, uint64_t size) const;
  void read(uint64_t offset, std::span<std::byte> out);

  template <typename T>
  T number(uint64_t offset) {
    T value;
    read(offset, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  /// Counts bytes that are about to be made from the model. Many offsets may lead to one part, so
  /// without a limit a small file could ask for any amount of work.
  void spend(uint64_t bytes);
  /// Call it after the last read.
  void check_unchanged() const;

 private:
  using Page = std::array<std::byte, 4096>;

  const Page& page(uint64_t index);

  std::unique_ptr<InputFile> file_;
  std::unordered_map<uint64_t, Page> pages_;
  std::span<const std::byte> bytes_;
  uint64_t size_;
  uint64_t spent_ = 0;
};

}  // namespace lowbit::tflite
