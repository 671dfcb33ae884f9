#include "import/tflite/source.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lowbit::tflite {

Source::Source(const std::filesystem::path& path)
    : file_(std::make_unique<InputFile>(path)), size_(file_->size()) {}

void Source::check(uint64_t offset, uint64_t size) const {
  require(offset <= size_ && size <= size_ - offset, "the model is truncated or damaged: it needs ",
          size, " bytes at offset ", offset, ", but has ", size_, " in all");
}

void Source::read(uint64_t offset, std::span<std::byte> out) {
  check(offset, out.size());
  if (!file_) {
    std::ranges::copy(bytes_.subspan(offset, out.size()), out.begin());
    return;
  }
  if (out.size() >= sizeof(Page)) return file_->read(offset, out);
  while (!out.empty()) {
    const size_t start = offset % sizeof(Page);
    const size_t count = std::min(out.size(), sizeof(Page) - start);
    std::copy_n(page(offset / sizeof(Page)).data() + start, count, out.begin());
    out = out.subspan(count);
    offset += count;
  }
}

const Source::Page& Source::page(uint64_t index) {
  if (const auto found = pages_.find(index); found != pages_.end()) return found->second;
  Page fresh = {};
  const uint64_t start = index * sizeof(Page);
  file_->read(start, std::span(fresh).first(std::min<uint64_t>(sizeof(Page), size_ - start)));
  return pages_.emplace(index, fresh).first->second;
}

void Source::spend(uint64_t bytes) {
  constexpr uint64_t kMostGrowth = 64;
  constexpr uint64_t kAllowance = uint64_t{64} << 20;
  spent_ = checked_add(spent_, bytes);
  if (spent_ <= kAllowance || (spent_ - kAllowance) / kMostGrowth <= size_) return;
  fail(ErrorCode::limit_exceeded, "the model unpacks to more than ", kMostGrowth,
       " times its size, plus ", kAllowance >> 20, " MiB");
}

void Source::check_unchanged() const {
  if (file_) file_->check_unchanged();
}

}  // namespace lowbit::tflite
