#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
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

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  if (file.number < 0) fail_with_errno("open");
  struct stat status {};
  if (fstat(file.number, &status) != 0) fail_with_errno("examine");
  if (S_ISDIR(status.st_mode)) fail(ErrorCode::io, "this is a directory, not a file");
  if (!S_ISREG(status.st_mode)) fail(ErrorCode::io, "this is not a regular file");
  size_ = static_cast<size_t>(status.st_size);
  if (size_ == 0) return;
  void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (data == MAP_FAILED) fail_with_errno("map");
  data_ = static_cast<std::byte*>(data);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::evict(std::span<const std::byte> part) const noexcept {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (part.size() < page) return;
  const auto offset = static_cast<size_t>(part.data() - data_);
  const size_t begin = (offset + page - 1) / page * page;
  const size_t end = (offset + part.size()) / page * page;
  if (begin < end) madvise(data_ + begin, end - begin, MADV_DONTNEED);
}

}  // namespace lowbit
