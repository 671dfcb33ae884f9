// Dense 3x3 8-bit layers by Winograd's method, exactly.
#include <algorithm>
#include <array>
#include <optional>

#include "ops/conv/algorithm.h"
#include "ops/conv/integer_winograd_filters.h"
#include "ops/conv/winograd_schedule.h"
#include "ops/packing_memo.h"

namespace lowbit::ops {
namespace {

std::optional<WinogradWeights> exact_weights(const Layer& layer, const Tensor& filters,
                                             size_t tile) {
  const std::string recipe = text("integer Winograd ", tile, layer.table.isa,
                                  recipe_part(layer.arithmetic.weight_zero_points()));
  WinogradWeights weights(layer, tile);
  weights.packed = memoized({filters}, recipe, [&]() -> WeightBuffer {
    const auto transformed = exactly_transformed(layer, filters.data<int8_t>(), tile);
    if (!transformed) return {};
    return weights.panels.pack([&](const Panel& panel) { return filters_of(panel, *transformed); });
  });
  return weights.packed.data() ? std::optional(weights) : std::nullopt;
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
  Tensor unpack() const override { return copied_filters(filters_, layer_.shape); }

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
