#include "ops/product/panels.h"

#include <cstring>

namespace lowbit::ops {
namespace {

using kernels::kStepBytes;

// Calls `move(plain offset, packed offset, bytes)` for each step of each filter of a panel. A cache
// line of every filter goes at a time, so that both sides stay in the first-level cache.
template <typename Move>
void for_each_step(const PanelLayout& layout, const Panel& panel, const Move& move) {
  constexpr size_t kLine = 64;
  const size_t run_bytes = layout.run_bytes();
  const size_t filter_bytes = layout.runs() * run_bytes;
  for (size_t run = 0; run < layout.runs(); ++run) {
    const size_t packed_run = panel.offset + run * round_up(run_bytes, kStepBytes) * panel.columns;
    for (size_t line = 0; line < run_bytes; line += kLine) {
      const size_t end = std::min(line + kLine, run_bytes);
      for (size_t column = 0; column < panel.outputs; ++column) {
        const size_t plain = (panel.first_output + column) * filter_bytes + run * run_bytes;
        const size_t packed = packed_run + column * kStepBytes;
        size_t at = line;
        for (; at + kStepBytes <= end; at += kStepBytes) {
          move(plain + at, packed + at * panel.columns, kStepBytes);
        }
        if (at < end) move(plain + at, packed + at * panel.columns, end - at);
      }
    }
  }
}

}  // namespace

AlignedBuffer PanelLayout::pack(const Tensor& filters) const {
  AlignedBuffer buffer(size());
  const auto* plain = static_cast<const std::byte*>(filters.raw_data());
  std::byte* packed = buffer.data();
  for (size_t index = 0; index < count(); ++index) {
    const Panel panel = (*this)[index];
    if (panel.outputs < panel.columns || run_bytes() % kStepBytes != 0) {
      std::memset(packed + panel.offset, 0, panel.columns * column_bytes());
    }
    for_each_step(*this, panel, [=](size_t from, size_t to, size_t bytes) {
      std::memcpy(packed + to, plain + from, bytes);
    });
  }
  return buffer;
}

void PanelLayout::unpack(const AlignedBuffer& packed, const Tensor& filters) const {
  auto* plain = static_cast<std::byte*>(filters.raw_data());
  for (size_t index = 0; index < count(); ++index) {
    for_each_step(*this, (*this)[index], [&](size_t to, size_t from, size_t bytes) {
      std::memcpy(plain + to, packed.data() + from, bytes);
    });
  }
}

}  // namespace lowbit::ops
