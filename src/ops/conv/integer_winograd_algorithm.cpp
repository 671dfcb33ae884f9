// Dense 3x3 8-bit layers by Winograd's method, exactly.
//
// The filter transform is scaled to integers, so the method gives 4 (for F(2, 3)) or 576 (for
// F(4, 3)) times the sum of `x * (w - w_zp)`, modulo 2^32. Of 576 = 9 x 64, the 9 has an inverse
// and the 64 costs six bits. So the sum comes out right if it fits the 30 or 26 bits that are left,
// and if the transformed filters fit 16. Both follow from the weights alone, for any input; a layer
// that fails either check takes another algorithm.
#include <algorithm>
#include <array>
#include <optional>

#include "ops/conv/algorithm.h"
#include "ops/conv/winograd_schedule.h"
#include "ops/packing_memo.h"

namespace lowbit::ops {
namespace {

using Factors = std::array<int32_t, 3>;
constexpr std::array<Factors, 4> kTwo = {{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};
constexpr std::array<Factors, 6> kFour = {
    {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};

// Inputs are from 0 to 255, so the extremes come from the weights of one sign.
bool sums_fit(const std::vector<int32_t>& filter, size_t tile) {
  int64_t positive = 0;
  int64_t negative = 0;
  for (const int32_t weight : filter) {
    positive += std::max(weight, 0);
    negative -= std::min(weight, 0);
  }
  return 255 * std::max(positive, negative) < int64_t{1} << (tile == 2 ? 29 : 25);
}

// Rows of weights are padded to this, so that loops over them vectorise.
constexpr size_t kChannelPiece = 8;

// Combines three neighbouring rows of `count` values.
void combine(Factors factors, const int32_t* __restrict from, size_t count,
             int32_t* __restrict to) {
  for (size_t piece = 0; piece < count;
       piece += kChannelPiece, from += kChannelPiece, to += kChannelPiece) {
    for (size_t i = 0; i < kChannelPiece; ++i) {
      to[i] =
          factors[0] * from[i] + factors[1] * from[count + i] + factors[2] * from[2 * count + i];
    }
  }
}

// As [output][position][input], with an even number of inputs. Empty if that would not be exact.
std::optional<Tensor> transform_filters(const Layer& layer, const int8_t* filters, size_t tile) {
  const auto points = tile == 2 ? std::span<const Factors>(kTwo) : std::span<const Factors>(kFour);
  const size_t inputs = layer.shape.group_inputs;
  const size_t even_inputs = round_up(inputs, 2);
  const size_t stride = round_up(inputs, kChannelPiece);
  const size_t size = points.size() * points.size() * even_inputs;
  Tensor transformed = Tensor::empty(
      DType::s16, {static_cast<int64_t>(layer.shape.outputs()), static_cast<int64_t>(size)});
  auto* to = transformed.data<int16_t>();
  std::vector<int32_t> filter(9 * stride);
  std::vector<int32_t> column(3 * stride);
  std::vector<int32_t> position(stride);
  int32_t lost_bits = 0;
  for (size_t output = 0; output < layer.shape.outputs(); ++output) {
    for (size_t tap = 0; tap < 9; ++tap) {
      for (size_t i = 0; i < inputs; ++i) {
        filter[tap * stride + i] = layer.centred_weight(filters, output, tap * inputs + i);
      }
    }
    if (!sums_fit(filter, tile)) return {};
    for (const Factors& across : points) {
      for (size_t row = 0; row < 3; ++row) {
        combine(across, &filter[row * 3 * stride], stride, &column[row * stride]);
      }
      for (const Factors& down : points) {
        combine(down, column.data(), stride, position.data());
        for (size_t i = 0; i < even_inputs; ++i, ++to) {
          *to = static_cast<int16_t>(position[i]);
          lost_bits |= *to ^ position[i];
        }
      }
    }
  }
  return lost_bits == 0 ? std::optional(transformed) : std::nullopt;
}

std::optional<WinogradWeights> exact_weights(const Layer& layer, const Tensor& filters,
                                             size_t tile) {
  const std::string recipe = text("integer Winograd ", tile, layer.table.isa,
                                  recipe_part(layer.arithmetic.weight_zero_points()));
  return memoized({filters}, recipe, [&]() -> std::optional<WinogradWeights> {
    const auto transformed = transform_filters(layer, filters.data<int8_t>(), tile);
    if (!transformed) return {};
    return WinogradWeights(layer, tile,
                           [&](const Panel& panel) { return filters_of(panel, *transformed); });
  });
}

class IntegerWinogradAlgorithm final : public ConvolutionAlgorithm {
 public:
  IntegerWinogradAlgorithm(const Layer& layer, const Tensor& filters, WinogradWeights weights)
      : layer_(layer),
        weights_(std::move(weights)),
        filters_(WeightBuffer::copy_of(bytes_of(filters))) {}

  Step reshape(const WindowGeometry& geometry) const override {
    return winograd_step(layer_, weights_, nullptr, geometry);
  }
  int64_t row_granule() const override { return static_cast<int64_t>(weights_.tile); }
  Tensor unpack() const override {
    Tensor filters = empty_filters(DType::s8, layer_.shape);
    std::copy_n(filters_.as<int8_t>(), filters.size(), filters.data<int8_t>());
    return filters;
  }

 private:
  const Layer& layer_;
  WinogradWeights weights_;
  WeightBuffer filters_;
};

// Cycles for one image; a tile of 1 is the direct method. Every choice gives the same bits, so the
// back end may have its say.
double estimated_cycles(const Layer& layer, size_t tile) {
  constexpr double kTransformCycles = 3;  // For each position and vector of 32-bit lanes.
  constexpr double kBytesPerCycle = 4;    // Weights stream in from beyond the second-level cache.
  const kernels::GemmKernels& gemm = layer.table.gemm;
  const double tiles = expected_tiles(layer, tile);
  const auto inputs = static_cast<double>(layer.shape.group_inputs);
  const auto outputs = static_cast<double>(round_up(layer.shape.outputs(), gemm.lanes));
  const auto positions = static_cast<double>((tile + 2) * (tile + 2));
  const double weights = positions * inputs * outputs;
  if (tile == 1) return weights * std::max(tiles / gemm.byte_rate, 1 / kBytesPerCycle);
  const double vectors =
      tiles * positions * (inputs / 2 + outputs) / static_cast<double>(gemm.lanes);
  return weights * std::max(tiles / gemm.short_rate, 2 / kBytesPerCycle) +
         vectors * kTransformCycles;
}

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_integer_winograd_algorithm(const Layer& layer,
                                                                      const Tensor& filters) {
  if (!layer.arithmetic.is_integer() || layer.arithmetic.needs_wide_sums() ||
      !suits_winograd(layer)) {
    return nullptr;
  }
  // Transformed filters take 3.6 or 8 times the bytes, so they must be few and save much.
  constexpr size_t kMostBytes = size_t{5} << 19;
  constexpr double kMostShare = 0.85;
  std::array<size_t, 2> tiles = {4, 2};
  if (estimated_cycles(layer, 2) < estimated_cycles(layer, 4)) std::swap(tiles[0], tiles[1]);
  for (const size_t tile : tiles) {
    const size_t bytes = (tile + 2) * (tile + 2) * layer.shape.group_inputs *
                         layer.shape.outputs() * sizeof(int16_t);
    if (bytes > kMostBytes ||
        estimated_cycles(layer, tile) >= kMostShare * estimated_cycles(layer, 1)) {
      continue;
    }
    if (std::optional<WinogradWeights> weights = exact_weights(layer, filters, tile)) {
      return std::make_unique<IntegerWinogradAlgorithm>(layer, filters, *std::move(weights));
    }
  }
  return nullptr;
}

}  // namespace lowbit::ops
