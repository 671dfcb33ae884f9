#include "ops/fallback/pooling.h"

#include <array>
#include <cmath>
#include <limits>

#include "base/math/functions.h"
#include "base/parallel.h"
#include "ops/copy/copying.h"
#include "ops/image/pool_spans.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrainPixels = 16;

/// One window along the depth, the height and the width.
using Spans = std::array<PoolSpan, 3>;

struct Pool {
  FallbackPool function;
  WindowGeometry geometry;
  double power;

  // Calls `body(value, place)` on one channel of a window.
  template <typename Body>
  void for_each_cell(const double* channel, const Spans& window, const Body& body) const {
    const int64_t depth = geometry.depth.input;
    const int64_t height = geometry.height.input;
    for (int64_t i = 0; i < window[0].taps; ++i) {
      const int64_t z = window[0].first_cell + i * geometry.depth.dilation;
      for (int64_t j = 0; j < window[1].taps; ++j) {
        const int64_t y = window[1].first_cell + j * geometry.height.dilation;
        for (int64_t k = 0; k < window[2].taps; ++k) {
          const int64_t x = window[2].first_cell + k * geometry.width.dilation;
          const int64_t place = (z * height + y) * geometry.width.input + x;
          body(channel[place * geometry.channels],
               function == FallbackPool::reversed_index ? (x * height + y) * depth + z : place);
        }
      }
    }
  }

  std::pair<double, int64_t> maximum(const double* channel, const Spans& window) const {
    std::pair<double, int64_t> best = {-std::numeric_limits<double>::infinity(), -1};
    for_each_cell(channel, window, [&](double value, int64_t place) {
      if (best.second < 0 || (!(value <= best.first) && !std::isnan(best.first)))
        best = {value, place};
    });
    return best;
  }

  // High powers overflow and underflow even in f64. Those of values divided by the largest do not.
  double norm(const double* channel, const Spans& window) const {
    constexpr double kMostBits = 900;
    double largest = 0;
    for_each_cell(channel, window, [&](double value, int64_t /*place*/) {
      largest = std::max(largest, std::abs(value));
    });
    const bool needs_unit = largest > 0 && std::isfinite(largest) &&
                            (std::abs(std::ilogb(largest)) + 1) * power > kMostBits;
    const double unit = needs_unit ? largest : 1;
    return unit * norm_in_units(channel, window, unit);
  }

  double norm_in_units(const double* channel, const Spans& window, double unit) const {
    double sum = 0;
    for_each_cell(channel, window, [&](double cell, int64_t /*place*/) {
      const double value = unit == 1 ? cell : cell / unit;
      sum += power == 2 ? value * value : math::pow(std::abs(value), power);
    });
    return power == 2 ? std::sqrt(sum) : math::pow(sum, 1 / power);
  }

  double average(const double* channel, const Spans& window) const {
    double sum = 0;
    for_each_cell(channel, window, [&](double value, int64_t /*place*/) { sum += value; });
    double count = 1;
    for (const PoolSpan& span : window) {
      count *=
          static_cast<double>(function == FallbackPool::average ? span.taps : span.padded_taps);
    }
    return sum / std::max(count, 1.0);
  }

  void pool_pixel(const Buffers& buffers, int64_t pixel) const {
    const auto& [batch, depth, height, width, channels, rank] = geometry;
    const int64_t row = pixel / width.output;
    const int64_t plane = row / height.output;
    const int64_t item = plane / depth.output;
    const Spans window = {span_at(depth, plane % depth.output),
                          span_at(height, row % height.output),
                          span_at(width, pixel % width.output)};
    const int64_t places = depth.input * height.input * width.input;
    for (int64_t c = 0; c < channels; ++c) {
      const double* from =
          static_cast<const double*>(buffers.inputs[0]) + item * places * channels + c;
      const int64_t at = pixel * channels + c;
      if (gives_indices(function)) {
        const int64_t place = maximum(from, window).second;
        static_cast<int64_t*>(buffers.outputs[0])[at] =
            place < 0 ? -1 : (item * channels + c) * places + place;
      } else if (function == FallbackPool::max) {
        static_cast<double*>(buffers.outputs[0])[at] = maximum(from, window).first;
      } else {
        static_cast<double*>(buffers.outputs[0])[at] =
            function == FallbackPool::norm ? norm(from, window) : average(from, window);
      }
    }
  }
};

}  // namespace

Step fallback_pool_step(FallbackPool function, const WindowGeometry& geometry, double power) {
  const Shape shape = geometry.output_shape(geometry.channels);
  const auto run = [pool = Pool{function, geometry, power},
                    pixels = count_of(shape, 0, shape.size() - 1)](const Buffers& buffers,
                                                                   Executor& executor) {
    parallel_ranges(executor, pixels, kGrainPixels, [&](size_t pixel, size_t end, int) {
      for (; pixel < end; ++pixel) pool.pool_pixel(buffers, static_cast<int64_t>(pixel));
    });
  };
  return {.output_shape = shape, .kernel = "pool/loop", .run = run};
}

}  // namespace lowbit::ops
