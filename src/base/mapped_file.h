// A file's contents, mapped read-only.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace lowbit {

class MappedFile {
 public:
  /// Throws `io` unless `path` is a readable regular file. The message does not repeat the path.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const noexcept { return {data_, size_}; }

  /// Takes the whole pages of `part` out of this process's resident memory. They stay readable.
  void evict(std::span<const std::byte> part) const noexcept;

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace lowbit
