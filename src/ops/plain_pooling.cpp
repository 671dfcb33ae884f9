#include "ops/plain_pooling.h"

#include <array>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "ops/copying.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrainPixels = 16;

/// The taps of one window along one axis that lie on the input.
struct Cells {
  int64_t first;
  int64_t end;
  int64_t step;
  int64_t count;
  int64_t padded_count;
};

Cells cells_of(const WindowAxis& axis, int64_t window) {
  const auto taps_before = [&](int64_t cell) {
    return std::min(axis.kernel,
                    ceil_div(std::max<int64_t>(cell - axis.cell(window), 0), axis.dilation));
  };
  const int64_t begin = taps_before(0);
  const int64_t end = taps_before(axis.input);
  return {axis.cell(window, begin), axis.cell(window, end), axis.dilation, end - begin,
          taps_before(axis.input + axis.pad_end)};
}

struct Pool {
  PlainPool function;
  WindowGeometry geometry;
  double power;

  // Calls `body(value, place)` on one channel of a window.
  template <typename Body>
  void for_each_cell(const double* channel, const std::array<Cells, 3>& window,
                     const Body& body) const {
    const int64_t depth = geometry.depth.input;
    const int64_t height = geometry.height.input;
    for (int64_t z = window[0].first; z < window[0].end; z += window[0].step) {
      for (int64_t y = window[1].first; y < window[1].end; y += window[1].step) {
        for (int64_t x = window[2].first; x < window[2].end; x += window[2].step) {
          const int64_t place = (z * height + y) * geometry.width.input + x;
          body(channel[place * geometry.channels],
               function == PlainPool::reversed_index ? (x * height + y) * depth + z : place);
        }
      }
    }
  }

  std::pair<double, int64_t> maximum(const double* channel,
                                     const std::array<Cells, 3>& window) const {
    std::pair<double, int64_t> best = {-std::numeric_limits<double>::infinity(), -1};
    for_each_cell(channel, window, [&](double value, int64_t place) {
      if (best.second < 0 || (!(value <= best.first) && !std::isnan(best.first)))
        best = {value, place};
    });
    return best;
  }

  double norm(const double* channel, const std::array<Cells, 3>& window) const {
    double sum = 0;
    for_each_cell(channel, window, [&](double value, int64_t /*place*/) {
      sum += power == 2 ? value * value : std::pow(std::abs(value), power);
    });
    return power == 2 ? std::sqrt(sum) : std::pow(sum, 1 / power);
  }

  double average(const double* channel, const std::array<Cells, 3>& window) const {
    double sum = 0;
    for_each_cell(channel, window, [&](double value, int64_t /*place*/) { sum += value; });
    double count = 1;
    for (const Cells& cells : window) {
      count *=
          static_cast<double>(function == PlainPool::average ? cells.count : cells.padded_count);
    }
    return sum / std::max(count, 1.0);
  }

  void pool_pixel(const Buffers& buffers, int64_t pixel) const {
    const auto& [batch, depth, height, width, channels, rank] = geometry;
    const int64_t row = pixel / width.output;
    const int64_t plane = row / height.output;
    const int64_t item = plane / depth.output;
    const std::array window = {cells_of(depth, plane % depth.output),
                               cells_of(height, row % height.output),
                               cells_of(width, pixel % width.output)};
    const int64_t places = depth.input * height.input * width.input;
    for (int64_t c = 0; c < channels; ++c) {
      const double* from =
          static_cast<const double*>(buffers.inputs[0]) + item * places * channels + c;
      const int64_t at = pixel * channels + c;
      if (gives_indices(function)) {
        const int64_t place = maximum(from, window).second;
        static_cast<int64_t*>(buffers.outputs[0])[at] =
            place < 0 ? -1 : (item * channels + c) * places + place;
      } else if (function == PlainPool::max) {
        static_cast<double*>(buffers.outputs[0])[at] = maximum(from, window).first;
      } else {
        static_cast<double*>(buffers.outputs[0])[at] =
            function == PlainPool::norm ? norm(from, window) : average(from, window);
      }
    }
  }
};

}  // namespace

Step plain_pool_step(PlainPool function, const WindowGeometry& geometry, double power) {
  const Shape shape = geometry.output_shape(geometry.channels);
  const auto run = [pool = Pool{function, geometry, power},
                    pixels = count_of(shape, 0, shape.size() - 1)](const Buffers& buffers,
                                                                   Executor& executor) {
    parallel_ranges(executor, pixels, kGrainPixels, [&](size_t pixel, size_t end, int) {
      for (; pixel < end; ++pixel) pool.pool_pixel(buffers, static_cast<int64_t>(pixel));
    });
  };
  return {.output_shape = shape, .kernel = "plain pool", .run = run};
}

}  // namespace lowbit::ops
