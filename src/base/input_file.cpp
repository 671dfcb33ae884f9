#include "base/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace lowbit {
namespace {

[[noreturn]] void fail_with_errno(const char* action) {
  fail(ErrorCode::io, "cannot ", action, " the file: ", std::generic_category().message(errno));
}

[[noreturn]] void fail_as_changed() {
  fail(ErrorCode::io, "the file changed while it was being read; try again");
}

int open_for_reading(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_with_errno("open");
  return descriptor;
}

uint64_t nanoseconds(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(time.tv_nsec);
}

FileStamp stamp_of(const struct stat& status) {
  return {.device = status.st_dev,
          .inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .links = status.st_nlink,
          .modified_ns = nanoseconds(status.st_mtim),
          .changed_ns = nanoseconds(status.st_ctim)};
}

// The time of the last change shows a writer that puts the time of modification back. But it also
// moves when the file gains or loses a name, which leaves the contents alone.
void check_same(const FileStamp& before, const FileStamp& now) {
  const bool is_touched = now.changed_ns != before.changed_ns && now.links == before.links;
  if (now.device != before.device || now.inode != before.inode || now.size != before.size ||
      now.modified_ns != before.modified_ns || is_touched) {
    fail_as_changed();
  }
}

}  // namespace

void FileStamp::check(const std::filesystem::path& path) const {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) fail_as_changed();
  check_same(*this, stamp_of(status));
}

// It delegates, so that the destructor closes the file if the body throws.
InputFile::InputFile(const std::filesystem::path& path) : InputFile(open_for_reading(path)) {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail_with_errno("examine");
  if (S_ISDIR(status.st_mode)) fail(ErrorCode::io, "this is a directory, not a file");
  if (!S_ISREG(status.st_mode)) fail(ErrorCode::io, "this is not a regular file");
  stamp_ = stamp_of(status);
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count == 0) fail_as_changed();
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("read");
    out = out.subspan(static_cast<size_t>(count));
    offset += static_cast<uint64_t>(count);
  }
}

void InputFile::check_unchanged() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail_with_errno("examine");
  check_same(stamp_, stamp_of(status));
}

}  // namespace lowbit
