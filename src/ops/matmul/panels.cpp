#include "ops/matmul/panels.h"

#include <cstring>

#include "kernels/dispatch.h"
#include "kernels/transpose/transpose.h"
#include "ops/copy/transpose.h"

namespace lowbit::ops {
namespace {

using kernels::kStepBytes;

enum class Direction : uint8_t { pack, unpack };

// A run of a panel is the transpose of that run of its filters, with a step as the element.
void move_panel(const PanelLayout& layout, const Panel& panel, const Tensor& filters,
                uint8_t* packed, Direction direction) {
  const auto transpose = kernels::active().transpose.transpose;
  const size_t run_bytes = layout.run_bytes();
  if (run_bytes == 0) return;
  const size_t tail = run_bytes % kStepBytes;
  const auto filter_bytes = static_cast<ptrdiff_t>(layout.runs() * run_bytes);
  const auto step_bytes = static_cast<ptrdiff_t>(panel.columns * kStepBytes);
  const auto steps = static_cast<ptrdiff_t>(run_bytes / kStepBytes);
  const auto outputs = static_cast<ptrdiff_t>(panel.outputs);
  auto* plain = static_cast<uint8_t*>(filters.raw_data());
  packed += panel.offset;
  for (size_t run = 0; run < layout.runs(); ++run, plain += run_bytes) {
    if (direction == Direction::pack) {
      transpose({plain, filter_bytes, packed, step_bytes, outputs, steps}, kStepBytes);
    } else {
      transpose({packed, step_bytes, plain, filter_bytes, steps, outputs}, kStepBytes);
    }
    packed += steps * step_bytes;
    if (tail == 0) continue;
    for (ptrdiff_t output = 0; output < outputs; ++output) {
      uint8_t* in_filter = plain + output * filter_bytes + (run_bytes - tail);
      uint8_t* in_panel = packed + static_cast<size_t>(output) * kStepBytes;
      const bool packs = direction == Direction::pack;
      std::memcpy(packs ? in_panel : in_filter, packs ? in_filter : in_panel, tail);
    }
    packed += step_bytes;
  }
}

}  // namespace

Tensor filters_of(const Panel& panel, const Tensor& filters) {
  const auto first = static_cast<int64_t>(panel.first_output);
  return row_major(filters.slice(0, first, first + static_cast<int64_t>(panel.outputs)),
                   calling_thread());
}

AlignedBuffer PanelLayout::pack(const Tensor& filters) const {
  return pack([&](const Panel& panel) { return filters_of(panel, filters); });
}

AlignedBuffer PanelLayout::pack(const Source& source) const {
  AlignedBuffer packed(size());
  for (size_t index = 0; index < count(); ++index) {
    const Panel panel = (*this)[index];
    if (panel.outputs < panel.columns || run_bytes() % kStepBytes != 0) {
      std::memset(packed.data() + panel.offset, 0, panel.columns * column_bytes());
    }
    move_panel(*this, panel, source(panel), packed.as<uint8_t>(), Direction::pack);
  }
  return packed;
}

void PanelLayout::unpack(const AlignedBuffer& packed, const Tensor& filters) const {
  for (size_t index = 0; index < count(); ++index) {
    const Panel panel = (*this)[index];
    move_panel(*this, panel, filters_of(panel, filters), packed.as<uint8_t>(), Direction::unpack);
  }
}

}  // namespace lowbit::ops
