// A file that appears whole or not at all, and never changes. It ends with its key and a digest of
// all the rest, so one that was damaged or renamed is not taken. Errors have the code `io`.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "base/digest.h"

namespace lowbit::cache {

class SealedFile {
 public:
  /// Maps the file and checks all of it, and sets its time of access. Null if it is missing or
  /// damaged, or if anyone but this user and root could have written it.
  static std::shared_ptr<const SealedFile> open(const std::filesystem::path& path, Digest key,
                                                Executor& executor);

  /// Takes over a mapping.
  SealedFile(std::byte* start, size_t size) : start_(start), size_(size) {}
  SealedFile(const SealedFile&) = delete;
  SealedFile& operator=(const SealedFile&) = delete;
  ~SealedFile();

  /// What was appended. It starts on a page.
  std::span<const std::byte> bytes() const;

 private:
  std::byte* start_;
  size_t size_;
};

/// A sealed file in the making, which only its owner can read. It has a name of its own, and is
/// locked, so that one process writes while the others wait. It is removed unless it is published.
class Draft {
 public:
  static constexpr std::string_view kExtension = ".partial";

  /// Waits while another draft of `target` grows, and returns null if that has come to an end.
  static std::unique_ptr<Draft> begin(const std::filesystem::path& target);
  /// Removes a draft whose process has died.
  static void remove_if_abandoned(const std::filesystem::path& path);

  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  uint64_t size() const { return written_ + pending_.size(); }
  void append(std::span<const std::byte> bytes);
  /// Seals it, and renames it to its target.
  void publish(Digest key);

 private:
  explicit Draft(std::filesystem::path target);

  void open(int flags);
  bool try_lock();
  bool has_its_name() const;
  void digest_pending();
  void write_pending();

  std::filesystem::path target_;
  std::filesystem::path path_;
  int descriptor_ = -1;
  bool is_mine_ = false;  // It is locked, and `path_` names it.
  uint64_t written_ = 0;
  std::vector<std::byte> pending_;
  std::vector<Digest> pieces_;
};

}  // namespace lowbit::cache
