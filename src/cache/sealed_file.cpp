// Nothing is flushed to the disk: a file that a power cut has spoilt fails its digest.
#include "cache/sealed_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <optional>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/page_recycler.h"

namespace lowbit::cache {
namespace {

struct Seal {
  Digest key;
  Digest digest;  // Of all before it.
};

[[noreturn]] void fail_to(const char* action, const std::filesystem::path& path, int code = errno) {
  fail(ErrorCode::io, "cannot ", action, " ", path.native(), ": ",
       std::generic_category().message(code));
}

bool is_trusted(const InputFile& file) {
  struct stat status {};
  return fstat(file.descriptor(), &status) == 0 &&
         (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

std::shared_ptr<const SealedFile> SealedFile::open(const std::filesystem::path& path, Digest key,
                                                   Executor& executor) {
  std::optional<InputFile> file;
  Seal seal;
  try {
    file.emplace(path);
    if (file->size() < sizeof seal || !is_trusted(*file)) return nullptr;
    file->read(file->size() - sizeof seal, std::as_writable_bytes(std::span(&seal, 1)));
  } catch (const Error&) {
    return nullptr;
  }
  if (seal.key != key) return nullptr;
  const size_t size = file->size();
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file->descriptor(), 0);
  if (memory == MAP_FAILED) fail_to("map", path);
  auto* start = static_cast<std::byte*>(memory);
  std::shared_ptr<const SealedFile> sealed;
  try {
    sealed = std::make_shared<SealedFile>(start, size);
  } catch (...) {
    unmap_pages(start, size);
    throw;
  }
  advise_huge_pages(start, size);
  if (digest_in_pieces({start, size - sizeof seal.digest}, executor) != seal.digest) return nullptr;
  const std::array<timespec, 2> times = {{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
  futimens(file->descriptor(), times.data());
  return sealed;
}

SealedFile::~SealedFile() { unmap_pages(start_, size_); }

std::span<const std::byte> SealedFile::bytes() const { return {start_, size_ - sizeof(Seal)}; }

Draft::Draft(std::filesystem::path target) : target_(std::move(target)), path_(target_) {
  path_.replace_extension(kExtension);
}

void Draft::open(int flags) {
  descriptor_ = ::open(path_.c_str(), flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
  struct stat status {};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) fail_to("create", path_);
  // Another user may have put it there, and some file systems have no permissions.
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink > 1 ||
      (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    fail(ErrorCode::io, path_.native(), " would not be private to this user");
  }
}

bool Draft::has_its_name() const {
  struct stat own {};
  struct stat named {};
  return fstat(descriptor_, &own) == 0 && lstat(path_.c_str(), &named) == 0 &&
         own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

// Only the holder of the lock renames or removes a draft, so the name is safe from here on.
bool Draft::try_lock() {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) fail_to("lock", path_);
    return false;
  }
  is_mine_ = has_its_name();
  return true;
}

std::unique_ptr<Draft> Draft::begin(const std::filesystem::path& target) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kPatience{120};
  std::unique_ptr<Draft> draft(new Draft(target));
  draft->open(O_CREAT);
  off_t size = 0;
  Clock::time_point grown = Clock::now();
  while (!draft->try_lock()) {
    if (!draft->has_its_name()) return nullptr;
    if (const off_t now = lseek(draft->descriptor_, 0, SEEK_END); now != size) {
      size = now;
      grown = Clock::now();
    } else if (Clock::now() - grown > kPatience) {
      fail(ErrorCode::io, "the process that writes ", draft->path_.native(), " seems to be stuck");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (!draft->is_mine_) return nullptr;
  if (ftruncate(draft->descriptor_, 0) != 0) fail_to("write", draft->path_);
  return draft;
}

void Draft::remove_if_abandoned(const std::filesystem::path& path) {
  Draft draft(path);
  try {
    draft.open(0);
    draft.try_lock();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is gone, or not this user's.
  }
}

Draft::~Draft() {
  if (descriptor_ < 0) return;
  if (is_mine_) unlink(path_.c_str());
  flock(descriptor_, LOCK_UN);  // A forked child may hold the file open.
  close(descriptor_);
}

// Writing whole huge pages lets the system cache and map the file in such pages.
void Draft::append(std::span<const std::byte> bytes) {
  static_assert(kHugePage % kDigestPiece == 0);
  while (!bytes.empty()) {
    const std::span part = bytes.first(std::min(bytes.size(), kHugePage - pending_.size()));
    pending_.insert(pending_.end(), part.begin(), part.end());
    bytes = bytes.subspan(part.size());
    if (pending_.size() < kHugePage) return;
    digest_pending();
    write_pending();
  }
}

void Draft::digest_pending() {
  for (size_t at = 0; at < pending_.size(); at += kDigestPiece) {
    pieces_.push_back(
        digest_of({pending_.data() + at, std::min(kDigestPiece, pending_.size() - at)}));
  }
}

void Draft::write_pending() {
  // Passing this limit raises a signal that ends the process.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size() > limit.rlim_cur) {
    fail_to("write", path_, EFBIG);
  }
  for (std::span rest(pending_); !rest.empty();) {
    const ssize_t count =
        pwrite(descriptor_, rest.data(), rest.size(), static_cast<off_t>(written_));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_to("write", path_);
    rest = rest.subspan(static_cast<size_t>(count));
    written_ += static_cast<uint64_t>(count);
  }
  pending_.clear();
}

void Draft::publish(Digest key) {
  append(std::as_bytes(std::span(&key, 1)));
  digest_pending();
  const Digest digest = digest_of(std::as_bytes(std::span(pieces_)));
  const std::span last = std::as_bytes(std::span(&digest, 1));
  pending_.insert(pending_.end(), last.begin(), last.end());
  write_pending();
  // If the folder was emptied meanwhile, the name may now be that of another's unfinished draft.
  is_mine_ = has_its_name();
  if (!is_mine_) fail_to("rename", path_, ENOENT);
  if (rename(path_.c_str(), target_.c_str()) != 0) fail_to("replace", target_);
  is_mine_ = false;
}

}  // namespace lowbit::cache
