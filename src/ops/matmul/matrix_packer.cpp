#include "ops/matmul/matrix_packer.h"

#include <array>
#include <cstring>

#include "kernels/depthwise/interleaved.h"
#include "kernels/dynamic/dynamic.h"
#include "kernels/staging/staging.h"
#include "kernels/transpose/transpose.h"
#include "ops/encoding.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

using kernels::kStepBytes;

// The steps of a transposed matrix that are converted at a time, in the first-level cache.
constexpr size_t kPieceSteps = 64;

kernels::StagingKernels::Copy converter(DType type, const kernels::StagingKernels& copies) {
  if (type == DType::bf16) return copies.from_bf16;
  if (is_float(type)) return type == DType::f16 ? copies.from_f16 : copies.from_f32;
  // Staging makes u8, and the same flip makes s8.
  return type == DType::u8 ? copies.from_s8 : copies.from_u8;
}

}  // namespace

MatrixPacker::MatrixPacker(const PanelLayout& layout, DType type, bool is_transposed,
                           const kernels::Table& table)
    : table_(table),
      type_(type),
      is_transposed_(is_transposed),
      depth_(layout.shape().depth()),
      outputs_(layout.shape().outputs()),
      steps_(layout.steps()) {}

size_t MatrixPacker::scratch_size() const {
  return kPieceSteps * table_.gemm.panel_columns * kStepBytes;
}

void MatrixPacker::pack(const std::byte* matrix, const Panel& panel, std::byte* packed,
                        std::byte* scratch) const {
  std::byte* to = packed + panel.offset;
  if (panel.outputs < panel.columns) std::memset(to, 0, steps_ * panel.columns * kStepBytes);
  const std::byte* from =
      matrix + panel.first_output * (is_transposed_ ? depth_ : 1) * element_size(type_);
  if (is_transposed_) return transpose_rows(from, panel, to, scratch);
  if (is_float(type_)) return copy_rows(from, panel, to);
  interleave_rows(from, panel, to, scratch);
}

void MatrixPacker::copy_rows(const std::byte* from, const Panel& panel, std::byte* to) const {
  const auto convert = converter(type_, table_.staging);
  const size_t row_bytes = outputs_ * element_size(type_);
  for (size_t step = 0; step < steps_; ++step) {
    convert(from + step * row_bytes, to + step * panel.columns * kStepBytes, panel.outputs);
  }
}

void MatrixPacker::interleave_rows(const std::byte* from, const Panel& panel, std::byte* to,
                                   std::byte* scratch) const {
  static_assert(kernels::kBandRows == kStepBytes);
  const auto flip = static_cast<uint8_t>(sign_flip(type_) ^ 0x80);
  for (size_t step = 0; step < steps_; ++step, to += panel.columns * kStepBytes) {
    const size_t count = std::min(kStepBytes, depth_ - step * kStepBytes);
    std::array<const std::byte*, kStepBytes> rows{};
    for (size_t r = 0; r < count; ++r) rows[r] = from + (step * kStepBytes + r) * outputs_;
    // The interleaver writes past its end, which the later steps put right.
    const bool has_room = (steps_ - step - 1) * panel.columns >= kernels::kChannelSlack;
    table_.interleaved_depthwise.interleave[count - 1](
        rows.data(), {.count = panel.outputs}, flip,
        reinterpret_cast<int32_t*>(has_room ? to : scratch));
    if (!has_room) std::memcpy(to, scratch, panel.outputs * kStepBytes);
  }
}

void MatrixPacker::transpose_rows(const std::byte* from, const Panel& panel, std::byte* to,
                                  std::byte* scratch) const {
  const size_t step_bytes = panel.columns * kStepBytes;
  const auto transpose = [&](const std::byte* rows, size_t stride, size_t first, size_t steps) {
    table_.transpose.transpose(
        {reinterpret_cast<const uint8_t*>(rows), static_cast<ptrdiff_t>(stride),
         reinterpret_cast<uint8_t*>(to + first * step_bytes), static_cast<ptrdiff_t>(step_bytes),
         static_cast<ptrdiff_t>(panel.outputs), static_cast<ptrdiff_t>(steps)},
        kStepBytes);
  };
  const size_t size = element_size(type_);
  const size_t per_step = is_float(type_) ? 1 : kStepBytes;
  const size_t plain_steps = type_ == DType::f32 || type_ == DType::s8 ? depth_ / per_step : 0;
  if (plain_steps > 0) transpose(from, depth_ * size, 0, plain_steps);

  const auto convert = converter(type_, table_.staging);
  for (size_t first = plain_steps; first < steps_; first += kPieceSteps) {
    const size_t steps = std::min(kPieceSteps, steps_ - first);
    const size_t count = std::min(steps * per_step, depth_ - first * per_step);
    for (size_t row = 0; row < panel.outputs; ++row) {
      std::byte* piece = scratch + row * steps * kStepBytes;
      std::memset(piece + (steps - 1) * kStepBytes, 0, kStepBytes);
      convert(from + (row * depth_ + first * per_step) * size, piece, count);
    }
    transpose(scratch, steps * kStepBytes, first, steps);
  }
}

void MatrixPacker::sum_columns(const std::byte* packed, const Panel& panel, int64_t* sums) const {
  constexpr size_t kStepsInInt32 = size_t{1} << 21;
  std::array<int32_t, kernels::kChannelSlack> part{};
  std::fill_n(sums, panel.columns, 0);
  for (size_t first = 0; first < steps_; first += kStepsInInt32) {
    table_.dynamic.sum_columns(packed + panel.offset + first * panel.columns * kStepBytes,
                               std::min(kStepsInInt32, steps_ - first), panel.columns, part.data());
    for (size_t column = 0; column < panel.columns; ++column) sums[column] += part[column];
  }
}

}  // namespace lowbit::ops
