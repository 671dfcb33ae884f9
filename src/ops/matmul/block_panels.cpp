#include "ops/matmul/block_panels.h"

#include <algorithm>
#include <cstring>

#include "kernels/gemm/gemm.h"
#include "ops/copy/transpose.h"
#include "ops/elementwise/cast.h"
#include "ops/packing_memo.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

using kernels::ZeroPoints;

// What makes the levels unsigned.
int32_t level_offset(DType type) { return static_cast<int32_t>(-range_of(type).min); }

// Those of the unsigned levels: one for each tile, or one if they are all the same.
std::vector<float> unsigned_zero_points(const QuantizedMatrix& matrix) {
  std::vector<float> points;
  if (matrix.zero_points) points = elements_as<float>(*matrix.zero_points);
  if (points.empty()) points = {static_cast<float>(matrix.default_zero_point)};
  if (std::count(points.begin(), points.end(), points[0]) == std::ssize(points)) points.resize(1);
  const auto offset = static_cast<float>(level_offset(matrix.levels.dtype()));
  for (float& point : points) point += offset;
  return points;
}

// The one that all tiles have, or nothing.
std::vector<float> shared_zero_point(const QuantizedMatrix& matrix) {
  if (!matrix.zero_points) return unsigned_zero_points(matrix);
  const std::string recipe =
      text("shared zero point ", matrix.levels.dtype(), matrix.default_zero_point);
  return memoized({*matrix.zero_points}, recipe, [&] {
    const std::vector<float> points = unsigned_zero_points(matrix);
    return points.size() == 1 ? points : std::vector<float>();
  });
}

// The bits `[first, first + count)` of `size` bytes, for a count of at most 32.
uint32_t read_bits(const std::byte* bytes, size_t size, size_t first, size_t count) {
  uint64_t window = 0;
  const size_t start = first / 8;
  if (size - start >= sizeof(window)) {
    std::memcpy(&window, bytes + start, sizeof(window));
  } else {
    std::memcpy(&window, bytes + start, size - start);
  }
  return static_cast<uint32_t>(window >> first % 8 & ((uint64_t{1} << count) - 1));
}

}  // namespace

BlockPanels::BlockPanels(const QuantizedMatrix& matrix, size_t block_size, bool totals,
                         const kernels::Table& table)
    : type_(matrix.levels.dtype()),
      rows_(static_cast<size_t>(matrix.rows())),
      width_(table.gemm.panel_columns),
      count_(ceil_div(static_cast<size_t>(matrix.rows()), width_)),
      blocks_(ceil_div(static_cast<size_t>(matrix.columns), block_size)) {
  const std::vector<float> shared = shared_zero_point(matrix);
  const bool is_shared = !shared.empty();
  const bool are_floats = !is_shared && is_float(matrix.zero_points->dtype());
  const size_t zero_point_bytes = is_shared ? 0 : width_ * (are_floats ? sizeof(float) : 1);
  const size_t bits = bit_width(matrix.levels.dtype());
  const size_t params_bytes =
      round_up(width_ * sizeof(float) + zero_point_bytes, table.gemm.lanes * sizeof(float));
  format_ = {.bits = bits,
             .depth = static_cast<size_t>(matrix.columns),
             .block_size = block_size,
             .padded_size = round_up(block_size, std::max(kernels::kBlockGrain, 32 / bits)),
             .zero_points = is_shared    ? ZeroPoints::shared
                            : are_floats ? ZeroPoints::floats
                                         : ZeroPoints::bytes,
             .shared_zero_point = is_shared ? shared[0] : 0,
             .totals_offset = totals ? params_bytes : 0,
             .words_offset = params_bytes + (totals ? width_ * sizeof(float) : 0)};
  format_.record_bytes =
      format_.words_offset + checked_mul(format_.padded_size / 8, format_.bits * width_);
  const std::string recipe =
      text("block panels ", table.isa, " ", block_size, " ", totals, " ", matrix.default_zero_point,
           Shape{matrix.columns, matrix.tile_rows, matrix.tile_columns});
  const Tensor zero_points = matrix.zero_points.value_or(Tensor());
  packed_ = memoized({matrix.levels, matrix.scales, zero_points}, recipe, [&] {
    AlignedBuffer packed =
        AlignedBuffer::zeroed(checked_mul(checked_mul(count_, blocks_), format_.record_bytes));
    if (count_ > 0 && blocks_ > 0) {
      pack_params(matrix, unsigned_zero_points(matrix), packed.data());
      pack_levels(matrix, packed.data());
      if (totals) pack_totals(packed.data());
    }
    return WeightBuffer(std::move(packed));
  });
}

void BlockPanels::pack_params(const QuantizedMatrix& matrix, const std::vector<float>& zero_points,
                              std::byte* packed) const {
  const std::vector<float> scales = elements_as<float>(matrix.scales);
  const auto row_tiles = static_cast<size_t>(matrix.tiles()[1]);
  std::vector<size_t> tile_of(blocks_);
  for (size_t block = 0; block < blocks_; ++block) {
    tile_of[block] = block * format_.block_size / static_cast<size_t>(matrix.tile_columns);
  }
  for (size_t row = 0; row < static_cast<size_t>(matrix.rows()); ++row) {
    const size_t first_tile = row / static_cast<size_t>(matrix.tile_rows) * row_tiles;
    const size_t column = row % width_;
    std::byte* record = packed + offset(row / width_, 0);
    for (size_t block = 0; block < blocks_; ++block, record += format_.record_bytes) {
      const size_t tile = first_tile + tile_of[block];
      auto* floats = reinterpret_cast<float*>(record);
      floats[column] = scales[tile];
      if (format_.zero_points == ZeroPoints::floats) floats[width_ + column] = zero_points[tile];
      if (format_.zero_points == ZeroPoints::bytes) {
        reinterpret_cast<uint8_t*>(floats + width_)[column] =
            static_cast<uint8_t>(zero_points[tile]);
      }
    }
  }
}

void BlockPanels::pack_levels(const QuantizedMatrix& matrix, std::byte* packed) const {
  const size_t bits = format_.bits;
  const size_t row_bits = static_cast<size_t>(matrix.levels.shape()[1]) * bits;
  const auto offsets =
      static_cast<uint32_t>(level_offset(matrix.levels.dtype())) * (~0U / ((1U << bits) - 1));
  const auto rows = static_cast<size_t>(matrix.rows());
  for (size_t panel = 0; panel < count_; ++panel) {
    const size_t first_row = panel * width_;
    const size_t columns = std::min(width_, rows - first_row);
    const auto first = static_cast<int64_t>(first_row);
    const Tensor levels = row_major(
        matrix.levels.slice(0, first, first + static_cast<int64_t>(columns)), calling_thread());
    const auto* bytes = static_cast<const std::byte*>(levels.raw_data());
    const size_t size = levels.byte_size();
    for (size_t block = 0; block < blocks_; ++block) {
      auto* words =
          reinterpret_cast<uint32_t*>(packed + offset(panel, block) + format_.words_offset);
      const size_t end = std::min((block + 1) * format_.block_size, format_.depth) * bits;
      for (size_t at = block * format_.block_size * bits; at < end; at += 32, words += width_) {
        const size_t count = std::min<size_t>(end - at, 32);
        for (size_t column = 0; column < columns; ++column) {
          words[column] = read_bits(bytes, size, column * row_bits + at, count) ^ offsets;
        }
      }
    }
  }
}

uint32_t BlockPanels::unsigned_level(const std::byte* record, size_t column, size_t index) const {
  const auto* words = reinterpret_cast<const uint32_t*>(record + format_.words_offset);
  const size_t bit = index * format_.bits;
  return words[bit / 32 * width_ + column] >> bit % 32 & ((1U << format_.bits) - 1);
}

float BlockPanels::unsigned_zero_point(const std::byte* record, size_t column) const {
  const std::byte* stored = record + width_ * sizeof(float);
  if (format_.zero_points == ZeroPoints::shared) return format_.shared_zero_point;
  if (format_.zero_points == ZeroPoints::bytes) return std::to_integer<uint8_t>(stored[column]);
  return reinterpret_cast<const float*>(stored)[column];
}

void BlockPanels::pack_totals(std::byte* packed) const {
  for (size_t index = 0; index < count_ * blocks_; ++index) {
    std::byte* record = packed + index * format_.record_bytes;
    const size_t count =
        std::min(format_.block_size, format_.depth - index % blocks_ * format_.block_size);
    for (size_t column = 0; column < width_; ++column) {
      uint32_t total = 0;
      for (size_t i = 0; i < count; ++i) total += unsigned_level(record, column, i);
      reinterpret_cast<uint32_t*>(record + format_.totals_offset)[column] = total;
    }
  }
}

Tensor BlockPanels::levels() const {
  const Tensor levels =
      Tensor::empty(type_, {static_cast<int64_t>(rows_), static_cast<int64_t>(format_.depth)});
  auto* bytes = static_cast<uint8_t*>(levels.raw_data());
  std::fill_n(bytes, levels.byte_size(), 0);
  const auto flip = static_cast<uint32_t>(level_offset(type_));
  size_t bit = 0;
  for (size_t row = 0; row < rows_; ++row) {
    for (size_t block = 0; block < blocks_; ++block) {
      const std::byte* stored = record(row / width_, block);
      const size_t column = row % width_;
      const size_t count = std::min(format_.block_size, format_.depth - block * format_.block_size);
      for (size_t i = 0; i < count; ++i, bit += format_.bits) {
        bytes[bit / 8] |= (unsigned_level(stored, column, i) ^ flip) << bit % 8;
      }
    }
  }
  return levels;
}

std::pair<float, float> BlockPanels::params(size_t row, size_t column) const {
  const std::byte* stored = record(row / width_, column / format_.block_size);
  return {reinterpret_cast<const float*>(stored)[row % width_],
          unsigned_zero_point(stored, row % width_) - static_cast<float>(level_offset(type_))};
}

}  // namespace lowbit::ops
