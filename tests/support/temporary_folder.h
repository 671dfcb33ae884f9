#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace lowbit::test {

/// A new folder that is removed with its contents. A process may have one at a time.
class TemporaryFolder {
 public:
  TemporaryFolder() { std::filesystem::create_directory(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  /// The bytes before `offset` are zeros that take no room on the disk.
  void write(const std::string& name, const std::string& bytes, std::streamoff offset = 0) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary).seekp(offset) << bytes;
  }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("lowbit-test-" + std::to_string(getpid()));
};

}  // namespace lowbit::test
