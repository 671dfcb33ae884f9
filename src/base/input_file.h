// Reading a file that another process may overwrite meanwhile. It is read and never mapped, because
// touching a mapping of a file that was cut short raises SIGBUS.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace lowbit {

/// What tells one version of a file from another.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t links = 0;
  uint64_t modified_ns = 0;
  uint64_t changed_ns = 0;

  /// Throws `io` unless `path` still names this version.
  void check(const std::filesystem::path& path) const;
};

/// Its errors have the code `io`, and do not repeat the path.
class InputFile {
 public:
  /// Throws unless `path` is a readable regular file.
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// As it was when it was opened.
  const FileStamp& stamp() const noexcept { return stamp_; }
  uint64_t size() const noexcept { return stamp_.size; }
  int descriptor() const noexcept { return descriptor_; }

  /// Fills `out` from a part within `size()`. After the last read, call `check_unchanged`.
  void read(uint64_t offset, std::span<std::byte> out) const;
  /// Throws if it has been written to. Renaming another file over it does it no harm.
  void check_unchanged() const;

 private:
  explicit InputFile(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
  FileStamp stamp_;
};

}  // namespace lowbit
