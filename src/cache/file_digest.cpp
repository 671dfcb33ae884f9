// A note belongs to a file's stamp. That includes the time of its last change, which a program
// cannot set back as it can the time of modification. A write could still leave the stamp alone:
//
// - on a file system that has no such time, rounds it, or takes it from another machine;
// - within the same tick of the system's clock as the write before;
// - through a mapping, to a page that was written before and is not yet on the disk.
//
// `settle` rules out each of them.
#include "cache/file_digest.h"

#include <unistd.h>

#ifdef __linux__
#include <sys/vfs.h>
#endif

#include <algorithm>
#include <array>

#include "base/error.h"
#include "cache/build_name.h"

namespace lowbit::cache {
namespace {

// A smaller file is read in a few milliseconds.
constexpr uint64_t kLeastNotedBytes = uint64_t{32} << 20;

bool keeps_times([[maybe_unused]] const InputFile& file) {
#ifdef __linux__
  // ext4, XFS, Btrfs, F2FS, ZFS and overlays.
  constexpr std::array<uint32_t, 6> kKinds = {0xEF53,     0x58465342, 0x9123683E,
                                              0xF2F52010, 0x2FC12FC1, 0x794C7630};
  struct statfs status {};
  return file.stamp().changed_ns % 1'000'000'000 != 0 && fstatfs(file.descriptor(), &status) == 0 &&
         std::ranges::count(kKinds, static_cast<uint32_t>(status.f_type)) > 0;
#else
  return false;
#endif
}

// Whether any write from now on will change the file's stamp.
bool settle(const InputFile& file, std::chrono::seconds least_age) {
  constexpr std::chrono::milliseconds kLongestTick{20};
  const auto age = std::chrono::system_clock::now().time_since_epoch() -
                   std::chrono::nanoseconds(file.stamp().changed_ns);
  return age > least_age + kLongestTick && fdatasync(file.descriptor()) == 0;
}

}  // namespace

Digest digest_of_file(const InputFile& file, const Folder& folder, std::chrono::seconds least_age) {
  if (file.size() < kLeastNotedBytes || !keeps_times(file)) {
    return digest_in_pieces(file, folder.executor());
  }
  Digest digest;
  const std::span bytes = std::as_writable_bytes(std::span(&digest, 1));
  // Another build may digest in another way.
  const Digest key =
      digest_of(text(build_name(), digest_of(std::as_bytes(std::span(&file.stamp(), 1))).hex()));
  const auto note = folder.find(key, Folder::kDigest).file;
  if (note && note->bytes().size() == bytes.size()) {
    std::ranges::copy(note->bytes(), bytes.begin());
    return digest;
  }
  const bool is_settled = settle(file, least_age);
  digest = digest_in_pieces(file, folder.executor());
  file.check_unchanged();
  try {
    if (const auto draft = is_settled ? folder.begin(key, Folder::kDigest) : nullptr) {
      draft->append(bytes);
      draft->publish(key);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next load reads the file again.
  }
  return digest;
}

}  // namespace lowbit::cache
