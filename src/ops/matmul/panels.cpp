#include "ops/matmul/panels.h"

#include <cstring>

#include "kernels/dispatch.h"
#include "kernels/transpose/transpose.h"
#include "ops/packing_memo.h"

namespace lowbit::ops {
namespace {

enum class Direction : uint8_t { pack, unpack };

// A run of a panel is the transpose of that run of its filters, with a step as the element.
void move_panel(const PanelLayout& layout, const Panel& panel, const Tensor& filters,
                uint8_t* packed, Direction direction) {
  const auto transpose = kernels::active().transpose.transpose;
  const size_t entry = layout.entry_bytes();
  const size_t run_bytes =
      layout.run_taps() * layout.shape().group_inputs * element_size(layout.type());
  if (run_bytes == 0) return;
  const size_t tail = run_bytes % entry;
  const auto filter_bytes = static_cast<ptrdiff_t>(layout.runs() * run_bytes);
  const auto step_bytes = static_cast<ptrdiff_t>(panel.columns * entry);
  const auto steps = static_cast<ptrdiff_t>(run_bytes / entry);
  const auto outputs = static_cast<ptrdiff_t>(panel.outputs);
  auto* plain = static_cast<uint8_t*>(filters.raw_data());
  packed += panel.offset;
  for (size_t run = 0; run < layout.runs(); ++run, plain += run_bytes) {
    if (direction == Direction::pack) {
      transpose({plain, filter_bytes, packed, step_bytes, outputs, steps}, entry);
    } else {
      transpose({packed, step_bytes, plain, filter_bytes, steps, outputs}, entry);
    }
    packed += steps * step_bytes;
    if (tail == 0) continue;
    for (ptrdiff_t output = 0; output < outputs; ++output) {
      uint8_t* in_filter = plain + output * filter_bytes + (run_bytes - tail);
      uint8_t* in_panel = packed + static_cast<size_t>(output) * entry;
      const bool packs = direction == Direction::pack;
      std::memcpy(packs ? in_panel : in_filter, packs ? in_filter : in_panel, tail);
    }
    packed += step_bytes;
  }
}

}  // namespace

std::string PanelLayout::recipe() const {
  return text("panels ", shape_.groups, " ", run_taps_, " ", lanes_, " ", panel_columns_);
}

WeightBuffer PanelLayout::pack(const Tensor& filters) const {
  return memoized({filters}, recipe(), [&] {
    const bool has_columns = is_float(type_) && shape_.taps == 1 && filters.strides()[0] == 1;
    if (has_columns) return pack_columns(filters);
    return pack([&](const Panel& panel) { return filters_of(panel, filters); });
  });
}

// A float matrix that is stored as [depth, outputs] already has each step's entries side by side.
WeightBuffer PanelLayout::pack_columns(const Tensor& filters) const {
  // So many of its rows stay in the cache while all panels take their part.
  constexpr size_t kStepsAtOnce = 16;
  AlignedBuffer packed(size());
  const size_t entry = entry_bytes();
  const ptrdiff_t stride = filters.strides().back() * static_cast<ptrdiff_t>(entry);
  for (size_t first = 0; first < steps_; first += kStepsAtOnce) {
    for (size_t index = 0; index < count(); ++index) {
      const Panel panel = (*this)[index];
      const auto* from =
          static_cast<const std::byte*>(filters.raw_data()) + panel.first_output * entry;
      for (size_t step = first; step < std::min(first + kStepsAtOnce, steps_); ++step) {
        std::byte* to = packed.data() + panel.offset + step * panel.columns * entry;
        std::memcpy(to, from + static_cast<ptrdiff_t>(step) * stride, panel.outputs * entry);
        std::fill(to + panel.outputs * entry, to + panel.columns * entry, std::byte{0});
      }
    }
  }
  return WeightBuffer(std::move(packed));
}

WeightBuffer PanelLayout::pack(const Source& source) const {
  AlignedBuffer packed(size());
  for (size_t index = 0; index < count(); ++index) {
    const Panel panel = (*this)[index];
    if (panel.outputs < panel.columns || run_bytes() % kernels::kStepBytes != 0) {
      std::memset(packed.data() + panel.offset, 0, panel.columns * column_bytes());
    }
    move_panel(*this, panel, source(panel), packed.as<uint8_t>(), Direction::pack);
  }
  return WeightBuffer(std::move(packed));
}

WeightBuffer PanelLayout::norm_limits(const Tensor& filters, const WeightBuffer& packed,
                                      const kernels::GemmKernels& gemm) const {
  if (type_ != DType::s8 || gemm.raise_norms == nullptr || size_ == 0) return {};
  return memoized({filters}, "norm limits of " + recipe(), [&] {
    const size_t groups = ceil_div(steps_, kernels::kGroupSteps);
    AlignedBuffer norms = AlignedBuffer::zeroed(groups * 2 * lanes_ * sizeof(int32_t));
    for (size_t index = 0; index < count(); ++index) {
      const Panel panel = (*this)[index];
      gemm.raise_norms(packed.data() + panel.offset, steps_, panel.columns / lanes_,
                       norms.as<int32_t>());
    }
    const size_t period = 2 * groups * kernels::kGroupSteps;
    AlignedBuffer table(period * sizeof(int16_t) + 2 * kernels::kPackingSlack);
    auto* limits = table.as<int16_t>();
    for (size_t i = 0; i < table.size() / sizeof(int16_t); ++i) {
      const size_t group = i % period / (2 * kernels::kGroupSteps);
      const int32_t* lanes = norms.as<int32_t>() + (2 * group + i % 2) * lanes_;
      const int32_t largest = std::max(*std::max_element(lanes, lanes + lanes_), 1);
      limits[i] =
          static_cast<int16_t>(std::min(INT16_MAX * INT16_MAX / largest / 4 - 3, INT16_MAX));
    }
    return WeightBuffer(std::move(table));
  });
}

Tensor PanelLayout::unpack(const WeightBuffer& packed) const {
  Tensor filters = empty_filters(type_, shape_);
  for (size_t index = 0; index < count(); ++index) {
    const Panel panel = (*this)[index];
    move_panel(*this, panel, filters_of(panel, filters), const_cast<uint8_t*>(packed.as<uint8_t>()),
               Direction::unpack);
  }
  return filters;
}

}  // namespace lowbit::ops
