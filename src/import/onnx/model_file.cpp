#include "import/onnx/model_file.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/memory_account.h"

namespace lowbit::onnx {
namespace {

constexpr size_t kSmallestHole = 8192;
constexpr size_t kSmallestRead = 1024;
constexpr size_t kMostReadAhead = 65536;
constexpr size_t kLongestFieldHeader = 20;  // Two integers of 10 bytes.
constexpr uint32_t kRawDataField = 9;

// False at damage too. The parser cannot get past it either, so it needs nothing that follows.
bool next_field(WireReader& reader, Field& field) {
  try {
    return reader.next(field);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

ModelFile::ModelFile(const std::filesystem::path& path) : file_(path) {
  const size_t size = file_.size();
  if (size == 0) return;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    fail(ErrorCode::limit_exceeded, "out of memory: no address space for ", size, " bytes");
  }
  memory_ = {static_cast<std::byte*>(memory), {size}};
#ifdef MADV_NOHUGEPAGE
  madvise(memory, size, MADV_NOHUGEPAGE);  // Huge pages would fill the holes.
#endif
  read_message(bytes(), MessageKind::model, 0);
  file_.check_unchanged();
}

void ModelFile::Unmap::operator()(std::byte* memory) const noexcept { munmap(memory, size); }

void ModelFile::read(Bytes raw_data, std::byte* out) const {
  if (raw_data.size() < kSmallestHole) {
    std::copy(raw_data.begin(), raw_data.end(), out);
  } else {
    file_.read(offset_of(raw_data), {out, raw_data.size()});
  }
}

void ModelFile::read_message(Bytes message, MessageKind kind, int depth) {
  WireReader reader(message);
  while (true) {
    read_up_to(offset_of(reader.rest()) + kLongestFieldHeader);
    Field field;
    if (!next_field(reader, field)) return;
    const size_t end = offset_of(reader.rest());
    const bool is_large = field.payload.size() >= kSmallestHole && depth < kDeepestMessage;
    if (is_large && kind == MessageKind::tensor && field.number == kRawDataField) {
      done_ = std::max(done_, end);
      last_hole_end_ = end;
    } else if (const auto inner = toward_tensor(kind, field.number); inner && is_large) {
      read_message(field.payload, *inner, depth + 1);
      done_ = std::max(done_, end);
    } else {
      read_up_to(end);
    }
  }
}

void ModelFile::read_up_to(size_t end) {
  if (std::min<size_t>(end, file_.size()) <= done_) return;
  // Reads grow while no hole is met, so that they are few, and little of the next hole is filled.
  const size_t ahead = std::clamp(done_ - last_hole_end_, kSmallestRead, kMostReadAhead);
  end = std::min<size_t>(std::max(end, done_ + ahead), file_.size());
  const ChargeTo machine(nullptr);  // A session's limit does not count the parser's memory.
  check_memory(end - done_, 1);
  file_.read(done_, {memory_.get() + done_, end - done_});
  done_ = end;
}

}  // namespace lowbit::onnx
