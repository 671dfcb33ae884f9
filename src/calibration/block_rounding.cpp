// A block's scale is found by search. Each of 16 candidates maps the weight of largest magnitude to
// a point near the lowest level; that end is used because it reaches one level further than the
// positive end. The weights are rounded for each candidate, and least squares give the best scale
// for the resulting levels.
#include "calibration/block_rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "ops/element_types.h"
#include "ops/elementwise/cast.h"

namespace lowbit::calibration {
namespace {

constexpr size_t kCandidates = 16;
// Rows are converted in groups, so that a transposed matrix is read in whole cache lines.
constexpr int64_t kRowGroup = 64;

using Candidates = std::array<float, kCandidates>;

class BlockRounder {
 public:
  BlockRounder(const BlockRoundingSpec& spec, DType scale_type)
      : highest_(static_cast<float>((1 << (spec.bits - 1)) - 1)),
        searches_(spec.searches),
        is_half_(scale_type == DType::f16) {
    // At 4 bits it can pay to clip the extreme; at 8 the gain is from luckier rounding.
    const float first = spec.bits == 4 ? 6.6F : 120.5F;
    const float step = spec.bits == 4 ? 0.2F : 0.5F;
    for (size_t i = 0; i < kCandidates; ++i) places_[i] = -(first + step * static_cast<float>(i));
  }

  /// Writes the levels and returns their scale.
  float round(std::span<const float> block, int8_t* levels) const {
    float extreme = 0;
    for (const float weight : block) {
      require(std::isfinite(weight), "a weight is ", weight, ", but must be finite");
      extreme = std::abs(weight) > std::abs(extreme) ? weight : extreme;
    }
    const float scale = extreme == 0 ? 1
                        : searches_  ? storable(best_scale(block, extreme))
                                     : storable(std::abs(extreme) / highest_);
    for (const float weight : block) *levels++ = static_cast<int8_t>(level(weight / scale));
    return scale;
  }

 private:
  // Written without calls or branches, so that loops over it are vectorised.
  float level(float value) const {
    constexpr float kUnitSpacing = 0x1.8p23F;
    const float lowest = -highest_ - 1;
    const float rounded = (value + kUnitSpacing) - kUnitSpacing;
    const float raised = rounded > lowest ? rounded : lowest;
    return raised < highest_ ? raised : highest_;
  }

  float best_scale(std::span<const float> block, float extreme) const {
    Candidates error_squares{};
    Candidates error_levels{};
    Candidates level_squares{};
    for (const float weight : block) {
      const float share = weight / extreme;
      for (size_t i = 0; i < kCandidates; ++i) {
        const float exact = share * places_[i];
        const float rounded = level(exact);
        const float error = exact - rounded;
        error_squares[i] += error * error;
        error_levels[i] += error * rounded;
        level_squares[i] += rounded * rounded;
      }
    }
    Candidates losses;
    Candidates ratios;
    for (size_t i = 0; i < kCandidates; ++i) {
      const float stretch = error_levels[i] / level_squares[i];
      losses[i] = (error_squares[i] - stretch * error_levels[i]) / (places_[i] * places_[i]);
      ratios[i] = (1 + stretch) / places_[i];
    }
    const auto best = std::min_element(losses.begin(), losses.end()) - losses.begin();
    return extreme * ratios[static_cast<size_t>(best)];
  }

  // Rounds a scale to the type that stores it. A subnormal one has few digits, so it is rounded up,
  // or it would clip the block.
  float storable(float scale) const {
    if (!is_half_) {
      return std::copysign(std::max(std::abs(scale), std::numeric_limits<float>::min()), scale);
    }
    if (std::abs(scale) >= 0x1p-14F) return to_float(to_half(scale));
    return std::copysign(std::ceil(std::abs(scale) * 0x1p24F) * 0x1p-24F, scale);
  }

  float highest_;
  bool searches_;
  bool is_half_;
  Candidates places_{};
};

}  // namespace

RoundedBlocks round_blocks(const Tensor& weights, const BlockRoundingSpec& spec) {
  require(weights.rank() == 2 && ops::is_vector_float(weights.dtype()), "the weights are ",
          weights.dtype(), " ", weights.shape(), ", but must be an f32 or f16 matrix");
  require((spec.bits == 4 || spec.bits == 8) && spec.block_size > 0, "blocks of ", spec.block_size,
          " weights cannot be rounded to ", spec.bits, " bits");
  const DefaultFloatMode mode;
  const int64_t rows = weights.shape()[0];
  const int64_t columns = weights.shape()[1];
  const Tensor levels = Tensor::empty(DType::s8, weights.shape());
  const Tensor scales = Tensor::empty(DType::f32, {rows, ceil_div(columns, spec.block_size)});
  const BlockRounder rounder(spec, weights.dtype());
  int8_t* level = levels.data<int8_t>();
  float* scale = scales.data<float>();
  for (int64_t first = 0; first < rows && columns > 0; first += kRowGroup) {
    const std::vector<float> group =
        ops::elements_as<float>(weights.slice(0, first, std::min(first + kRowGroup, rows)));
    for (int64_t at = 0; at < std::ssize(group);) {
      const int64_t length = std::min(spec.block_size, columns - at % columns);
      *scale++ = rounder.round({group.data() + at, static_cast<size_t>(length)}, level);
      level += length;
      at += length;
    }
  }
  const Tensor stored = Tensor::empty(weights.dtype(), scales.shape());
  ops::cast_elements(scales, stored.dtype(), stored.raw_data());
  return {levels, stored};
}

}  // namespace lowbit::calibration
