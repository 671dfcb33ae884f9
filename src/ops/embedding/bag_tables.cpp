#include "ops/embedding/bag_tables.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "base/parallel.h"
#include "ops/element_types.h"
#include "ops/elementwise/cast.h"
#include "ops/packing_memo.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

using kernels::RowFormat;

// The elements that repay waking a thread.
constexpr size_t kPackingGrain = 8192;

size_t fused_param_bytes(int bits) {
  require(bits == 8 || bits == 4 || bits == 2, "bits is ", bits, ", but must be 8, 4 or 2");
  return bits == 8 ? 2 * sizeof(float) : 2 * sizeof(Half);
}

void check_table_shape(const Tensor& matrix) {
  require(matrix.rank() == 2 && matrix.shape()[1] > 0, "the table has shape ", matrix.shape(),
          ", but must be a matrix with at least one column");
  require(!matrix.is_quantized(),
          "the table is a quantized tensor; dequantize it, and then pack its rows");
}

// Rounds to the nearest level, ties to even.
uint8_t level_of(float steps, float top) {
  constexpr float kUnitSpacing = 0x1p23F;
  return static_cast<uint8_t>((std::clamp(steps, 0.0F, top) + kUnitSpacing) - kUnitSpacing);
}

// Each operation is FBGEMM's, so that the bytes are too. Returns false unless the row and its
// parameters are finite.
bool fuse_row(std::span<const float> values, int bits, uint8_t* to) {
  float low = values[0];
  float high = low;
  bool has_nan = false;
  for (const float value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
    has_nan |= std::isnan(value);
  }
  const auto top = static_cast<float>((1 << bits) - 1);
  const size_t level_bytes = values.size() * bits / 8;
  float scale = (high - low) / top;
  float inverse = top / (high - low + 1e-8F);
  if (bits == 8) {
    const float params[] = {scale, low};
    std::memcpy(to + level_bytes, params, sizeof(params));
  } else {
    low = to_float(to_half(low));
    scale = to_float(to_half((high - low) / top));
    if (scale == 0) scale = 1;
    inverse = 1 / scale;
    const Half params[] = {to_half(scale), to_half(low)};
    std::memcpy(to + level_bytes, params, sizeof(params));
  }
  if (has_nan || !std::isfinite(scale) || !std::isfinite(low)) return false;
  const float* value = values.data();
  for (size_t byte = 0; byte < level_bytes; ++byte) {
    int levels = 0;
    for (int shift = 0; shift < 8; shift += bits) {
      levels |= level_of((*value++ - low) * inverse, top) << shift;
    }
    to[byte] = static_cast<uint8_t>(levels);
  }
  return true;
}

}  // namespace

BagTable float_table(DType type, const void* data, int64_t rows, int64_t columns) {
  const auto count = static_cast<size_t>(columns);
  const size_t bytes = count * element_size(type);
  return {{type == DType::f32 ? RowFormat::f32 : RowFormat::f16, count, count, bytes, bytes},
          static_cast<const std::byte*>(data),
          static_cast<ptrdiff_t>(bytes),
          rows};
}

BagTable table_view(const Tensor& matrix, int bits) {
  check_table_shape(matrix);
  const DType type = matrix.dtype();
  require(bits != 0 || type != DType::u8,
          "the table is u8, so bits must say whether its rows have levels of 8, 4 or 2 bits");
  require(bits == 0 ? is_vector_float(type) : type == DType::u8, "the table is ", type,
          bits == 0 ? ", but must be f32, f16, or fused rows in u8"
                    : ", but bits is only for fused rows in u8");
  const int64_t width = matrix.shape()[1];
  require(width == 1 || matrix.size() == 0 || matrix.strides()[1] == 1,
          "the table is read in place, so each row must be contiguous, but it has strides ",
          matrix.strides());
  BagTable table = float_table(type, matrix.raw_data(), matrix.shape()[0], width);
  table.row_stride = matrix.strides()[0] * static_cast<ptrdiff_t>(element_size(type));
  if (bits == 0) return table;
  const size_t params = fused_param_bytes(bits);
  const auto bytes = static_cast<size_t>(width);
  require(bytes > params, "the table's rows have ", bytes, " bytes, but their scale and bias take ",
          params);
  const size_t columns = checked_mul(bytes - params, 8 / bits);
  table.layout = {bits == 8   ? RowFormat::fused8
                  : bits == 4 ? RowFormat::fused4
                              : RowFormat::fused2,
                  columns, columns, bytes - params, bytes};
  return table;
}

Tensor fused_rows(const Tensor& matrix, int bits, Executor& executor) {
  check_table_shape(matrix);
  require(is_vector_float(matrix.dtype()) || matrix.dtype() == DType::bf16, "the table is ",
          matrix.dtype(), ", but must be f32, f16 or bf16");
  const size_t params = fused_param_bytes(bits);
  const auto rows = static_cast<size_t>(matrix.shape()[0]);
  const auto columns = static_cast<size_t>(matrix.shape()[1]);
  require(columns % (8 / bits) == 0, "the table has ", columns, " columns, but with ", bits,
          " bits they must be a multiple of ", 8 / bits);
  const size_t row_bytes = columns / (8 / bits) + params;
  Tensor packed = Tensor::empty(DType::u8, {matrix.shape()[0], static_cast<int64_t>(row_bytes)});
  if (rows == 0) return packed;
  const Tensor source = columns == 1 || matrix.strides()[1] == 1 ? matrix : matrix.contiguous();
  const auto stride = source.strides()[0] * static_cast<ptrdiff_t>(element_size(source.dtype()));
  const Converter widen(source.dtype(), DType::f32);
  const AlignedBuffer scratch(checked_mul(checked_mul(columns, sizeof(float)), executor.threads()));
  std::atomic<size_t> first_bad = rows;
  parallel_ranges(executor, rows, kPackingGrain / columns, [&](size_t row, size_t end, int thread) {
    const std::span values(scratch.as<float>() + columns * thread, columns);
    for (; row < end; ++row) {
      widen(static_cast<const std::byte*>(source.raw_data()) + static_cast<ptrdiff_t>(row) * stride,
            values.data(), columns);
      if (fuse_row(values, bits, static_cast<uint8_t*>(packed.raw_data()) + row * row_bytes))
        continue;
      size_t known = first_bad;
      while (row < known && !first_bad.compare_exchange_weak(known, row)) {
      }
      return;
    }
  });
  require(first_bad == rows, "row ", first_bad.load(),
          " has a value that is not finite, or too large for its ", bits == 8 ? "f32" : "f16",
          " scale and bias");
  return packed;
}

AffineTable::AffineTable(const QuantizedMatrix& matrix) {
  check_matrix(matrix);
  const DType type = matrix.levels.dtype();
  const size_t per_byte = is_8_bit(type) ? 1 : 2;
  const auto columns = static_cast<size_t>(matrix.columns);
  const size_t block = std::min(static_cast<size_t>(matrix.tile_columns), columns);
  const auto blocks = static_cast<size_t>(matrix.tiles()[1]);
  const size_t level_bytes = ceil_div(block, per_byte);
  const size_t block_bytes = level_bytes + 2 * sizeof(float);
  const auto offset = static_cast<int32_t>(-range_of(type).min);
  const std::string recipe = text("affine table ", matrix.default_zero_point,
                                  Shape{matrix.columns, matrix.tile_rows, matrix.tile_columns});
  bytes =
      memoized({matrix.levels, matrix.scales, matrix.zero_points.value_or(Tensor())}, recipe, [&] {
        const std::vector<float> scales = elements_as<float>(matrix.scales);
        const std::vector<float> zero_points =
            matrix.zero_points ? elements_as<float>(*matrix.zero_points) : std::vector<float>();
        AlignedBuffer packed =
            AlignedBuffer::zeroed(checked_mul(blocks * block_bytes, matrix.rows()));
        auto* to = packed.as<uint8_t>();
        // A few rows at a time are widened to a byte for each level.
        const int64_t batch = std::max<int64_t>(kPackingGrain / std::max<size_t>(columns, 1), 1);
        Tensor levels;
        for (int64_t row = 0; row < matrix.rows(); ++row) {
          if (row % batch == 0) {
            levels = cast_to(matrix.levels.slice(0, row, row + batch),
                             offset > 0 ? DType::s8 : DType::u8)
                         .contiguous();
          }
          const auto* from =
              static_cast<const uint8_t*>(levels.raw_data()) + row % batch * levels.shape()[1];
          for (size_t b = 0; b < blocks; ++b, to += block_bytes) {
            for (size_t i = 0; i < std::min(block, columns - b * block); ++i) {
              const auto level = static_cast<uint8_t>(*from++ + offset);
              to[i >> (per_byte - 1)] |= level << 4 * (i & (per_byte - 1));
            }
            const size_t tile = static_cast<size_t>(row / matrix.tile_rows) * blocks + b;
            const float zero_point =
                matrix.zero_points ? zero_points[tile] : matrix.default_zero_point;
            const float params[] = {scales[tile], zero_point + static_cast<float>(offset)};
            std::memcpy(to + level_bytes, params, sizeof(params));
          }
        }
        return WeightBuffer(std::move(packed));
      });
  table = {{per_byte == 1 ? RowFormat::affine8 : RowFormat::affine4, columns, block, level_bytes,
            block_bytes},
           bytes.data(),
           static_cast<ptrdiff_t>(blocks * block_bytes),
           matrix.rows()};
}

}  // namespace lowbit::ops
