// The cache's folder. Its files are named KEY-USER.KIND, so users never replace each other's.
#pragma once

#include <filesystem>
#include <memory>

#include "cache/sealed_file.h"

namespace lowbit::cache {

class Folder {
 public:
  static constexpr std::string_view kWeights = ".weights";
  static constexpr std::string_view kDigest = ".digest";

  struct Found {
    std::filesystem::path path;
    std::shared_ptr<const SealedFile> file;  ///< Null if there is no sound one.
  };

  Folder(const std::filesystem::path& path, Executor& executor);

  Executor& executor() const { return executor_; }

  /// This user's file, or else root's, which may have filled the folder for all.
  Found find(Digest key, std::string_view kind) const;
  /// Makes the folder if need be. See `Draft::begin`.
  std::unique_ptr<Draft> begin(Digest key, std::string_view kind) const;

  /// Removes this user's files that are abandoned or long unused, and then the least recently used
  /// until the rest take `limit` bytes at most. The weights of `key` stay in any case.
  void trim(uint64_t limit, Digest key) const;

 private:
  std::filesystem::path path_of(Digest key, uint64_t user, std::string_view kind) const;

  std::filesystem::path path_;
  Executor& executor_;
};

}  // namespace lowbit::cache
