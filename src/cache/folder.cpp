#include "cache/folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <map>

#include "base/error.h"

namespace lowbit::cache {
namespace {

namespace fs = std::filesystem;

// What follows the key and this user's number in a name; empty for any other name.
std::string_view kind_of(std::string_view name) {
  constexpr size_t kKeyDigits = 2 * sizeof(Digest);
  const std::string user = text("-", geteuid());
  const bool is_ours = name.find_first_not_of("0123456789abcdef") == kKeyDigits &&
                       name.substr(kKeyDigits).starts_with(user);
  return is_ours ? name.substr(kKeyDigits + user.size()) : std::string_view();
}

}  // namespace

Folder::Folder(const fs::path& path, Executor& executor)
    : path_(fs::absolute(path)), executor_(executor) {
  if (!path_.has_filename()) path_ = path_.parent_path();
}

fs::path Folder::path_of(Digest key, uint64_t user, std::string_view kind) const {
  return path_ / text(key.hex(), "-", user, kind);
}

Folder::Found Folder::find(Digest key, std::string_view kind) const {
  Found found;
  for (uint64_t user = geteuid();; user = 0) {
    found.path = path_of(key, user, kind);
    found.file = SealedFile::open(found.path, key, executor_);
    if (found.file || user == 0) return found;
  }
}

std::unique_ptr<Draft> Folder::begin(Digest key, std::string_view kind) const {
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  if (mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) {
    if (!error) error.assign(errno, std::generic_category());
    fail(ErrorCode::io, "cannot create ", path_.native(), ": ", error.message());
  }
  return Draft::begin(path_of(key, geteuid(), kind));
}

void Folder::trim(uint64_t limit, Digest key) const {
  constexpr time_t kLongestUnused = time_t{30} * 24 * 60 * 60;
  const fs::path newest = path_of(key, geteuid(), kWeights);
  std::multimap<std::pair<time_t, long>, std::pair<fs::path, uint64_t>> by_use;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    const std::string_view kind = kind_of(name);
    if (kind == Draft::kExtension) Draft::remove_if_abandoned(path);
    struct stat status {};
    if ((kind != kWeights && kind != kDigest) || lstat(path.c_str(), &status) != 0) continue;
    const auto size = static_cast<uint64_t>(status.st_size);
    if (path != newest && status.st_atim.tv_sec < std::time(nullptr) - kLongestUnused) {
      unlink(path.c_str());
    } else if (kind == kWeights) {
      total += size;
      by_use.insert({{status.st_atim.tv_sec, status.st_atim.tv_nsec}, {path, size}});
    }
  }
  for (const auto& [use, file] : by_use) {
    if (total <= limit) return;
    if (file.first != newest && unlink(file.first.c_str()) == 0) total -= file.second;
  }
}

}  // namespace lowbit::cache
