// Dense 3x3 float layers by Winograd's method.
//
// It rounds differently from the direct chain, but alike on every back end: the transforms work
// lane by lane, each product is one chain over the channels, and the tiles depend on the image
// alone. Tiles whose pixels differ much in size, and results that are not finite, are computed
// directly.
#include <algorithm>
#include <utility>

#include "ops/conv/algorithm.h"
#include "ops/conv/winograd_filters.h"
#include "ops/conv/winograd_schedule.h"
#include "ops/packing_memo.h"

namespace lowbit::ops {
namespace {

// They are f32 whatever the filters' type, since rounding them further would change the results.
WinogradWeights transformed_weights(const Layer& layer, const Tensor& filters, size_t tile) {
  WinogradWeights weights(layer, tile);
  weights.packed = memoized({filters}, text("float Winograd ", tile, layer.table.isa), [&] {
    return weights.panels.pack([&](const Panel& panel) {
      return transform_filters(widened_filters(filters_of(panel, filters)), tile);
    });
  });
  return weights;
}

class FloatWinogradAlgorithm final : public ConvolutionAlgorithm {
 public:
  FloatWinogradAlgorithm(const Layer& layer, const Tensor& filters, size_t tile,
                         WinogradGuard guard)
      : layer_(layer),
        weights_(transformed_weights(layer, filters, tile)),
        direct_(layer, filters, std::move(guard)) {}

  Step reshape(const WindowGeometry& geometry) const override {
    return winograd_step(layer_, weights_, &direct_, geometry);
  }
  int64_t row_granule() const override { return static_cast<int64_t>(weights_.tile); }
  Tensor unpack() const override { return direct_.panels.unpack(direct_.packed); }

 private:
  const Layer& layer_;
  WinogradWeights weights_;
  DirectWeights direct_;
};

// The time of a layer, in multiply-adds of the GEMM. The choice changes rounding, so these figures
// are the same on every machine.
double estimated_cost(const Layer& layer, size_t tile) {
  // For each position and channel. Measured at about 15 with AVX2; wider vectors would raise it.
  constexpr double kTransformCost = 20;
  constexpr double kWeightCost = 16;  // For each weight that streams in from beyond the cache.
  const double tiles = expected_tiles(layer, tile);
  const auto inputs = static_cast<double>(layer.shape.group_inputs);
  const auto outputs = static_cast<double>(layer.shape.outputs());
  const auto positions = static_cast<double>((tile + 2) * (tile + 2));
  const double transforms = tile == 1 ? 0 : tiles * (inputs + outputs) * kTransformCost;
  return positions * (std::max(tiles, 2 * kWeightCost) * inputs * outputs + transforms);
}

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_float_winograd_algorithm(const Layer& layer,
                                                                    const Tensor& filters) {
  if (layer.arithmetic.is_integer() || !suits_winograd(layer)) return nullptr;
  // The transformed filters are held beside the plain ones, so they must be few and save much.
  constexpr size_t kMostWeights = size_t{5} << 18;
  constexpr double kMostShare = 0.8;
  size_t best = 1;
  double least_cost = kMostShare * estimated_cost(layer, 1);
  for (const size_t tile : {2, 4}) {
    const size_t weights =
        (tile + 2) * (tile + 2) * layer.shape.group_inputs * layer.shape.outputs();
    if (weights > kMostWeights || estimated_cost(layer, tile) >= least_cost) continue;
    best = tile;
    least_cost = estimated_cost(layer, tile);
  }
  if (best == 1) return nullptr;
  std::optional<WinogradGuard> guard = WinogradGuard::for_filters(filters);
  if (!guard) return nullptr;
  return std::make_unique<FloatWinogradAlgorithm>(layer, filters, best, *std::move(guard));
}

}  // namespace lowbit::ops
