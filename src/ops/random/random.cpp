#include "ops/random/random.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/math/functions.h"
#include "base/parallel.h"
#include "ops/random/philox.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

// The bits of one node in one draw.
class RandomBits {
 public:
  RandomBits(const RandomStream& stream, const Draw& draw)
      : key_(philox({draw.run, draw.pass},
                    stream.seed ? std::bit_cast<uint32_t>(*stream.seed) : draw.seed)[0]),
        stream_(stream.seed ? 0 : uint64_t{stream.number} + 1) {}

  /// The bits of the elements `2 * index` and `2 * index + 1`.
  PhiloxBlock pair(uint64_t index) const { return philox({index, stream_}, key_); }
  /// Further bits for one element. Attempts count from 1.
  PhiloxBlock more(uint64_t element, uint64_t attempt) const {
    return philox({element, stream_ | attempt << 32}, key_);
  }

 private:
  uint64_t key_;
  uint64_t stream_;
};

// In [0, 1), from the highest bits.
double unit_fraction(uint64_t bits) {
  return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
}

// Marsaglia and Tsang's method: layers of equal area cover the density. Nearly every point in a
// layer also lies under the layer above, and so is taken without calling a function.
class Ziggurat {
 public:
  Ziggurat() {
    const double tail = std::sqrt(std::numbers::pi / 2) * math::erfc(kTail / std::numbers::sqrt2);
    const double area = kTail * density(kTail) + tail;
    widths_[0] = area / density(kTail);
    widths_[1] = kTail;
    for (size_t layer = 1; layer < kLayers; ++layer) {
      floors_[layer] = density(widths_[layer]);
      if (layer + 1 == kLayers) break;
      widths_[layer + 1] = std::sqrt(-2 * math::log(floors_[layer] + area / widths_[layer]));
    }
    floors_[kLayers] = 1;
  }

  double operator()(uint64_t bits, const RandomBits& source, uint64_t element) const {
    for (uint64_t attempt = 1;; ++attempt) {
      const size_t layer = bits % kLayers;
      const double sign = 1 - static_cast<double>(static_cast<int>(bits / kLayers % 2 * 2));
      const double x = unit_fraction(bits) * widths_[layer];
      if (x < widths_[layer + 1]) return sign * x;
      if (layer == 0) return sign * from_tail(source, element, attempt);
      const auto [height, next] = source.more(element, attempt);
      const double y =
          floors_[layer] + unit_fraction(height) * (floors_[layer + 1] - floors_[layer]);
      if (y < density(x)) return sign * x;
      bits = next;
    }
  }

 private:
  static constexpr size_t kLayers = 256;
  static constexpr double kTail = 3.6541528853610088;  // Where it starts, for that many layers.

  static double density(double x) { return math::exp(-x * x / 2); }

  static double from_tail(const RandomBits& source, uint64_t element, uint64_t attempt) {
    for (;; ++attempt) {
      const auto [first, second] = source.more(element, attempt);
      const double beyond = -math::log(1 - unit_fraction(first)) / kTail;
      if (-2 * math::log(1 - unit_fraction(second)) > beyond * beyond) return kTail + beyond;
    }
  }

  std::array<double, kLayers + 1> widths_{};
  std::array<double, kLayers + 1> floors_{};
};

// Sets each element to `value_of(bits, index)`.
template <typename T, typename ValueOf>
void fill_randomly(T* output, size_t count, const RandomBits& source, Executor& executor,
                   const ValueOf& value_of) {
  constexpr size_t kGrain = 2048;
  parallel_ranges(executor, count, kGrain, [&](size_t begin, size_t end, int /*thread*/) {
    for (size_t i = begin; i < end; i += 2) {
      const PhiloxBlock bits = source.pair(i / 2);
      output[i] = value_of(bits[0], i);
      if (i + 1 < end) output[i + 1] = value_of(bits[1], i + 1);
    }
  });
}

template <typename T>
void draw_numbers(void* output, size_t count, const Distribution& form, const RandomBits& source,
                  Executor& executor) {
  if (form.is_normal) {
    static const Ziggurat normal;
    fill_randomly(static_cast<T*>(output), count, source, executor, [&](uint64_t bits, size_t i) {
      return static_cast<T>(form.offset + form.scale * normal(bits, source, i));
    });
    return;
  }
  // Rounding could reach the end of the range, which is excluded.
  const auto end = static_cast<T>(form.offset + form.scale);
  const T last = std::nextafter(end, static_cast<T>(form.offset));
  fill_randomly(static_cast<T*>(output), count, source, executor, [&](uint64_t bits, size_t) {
    const auto value = static_cast<T>(form.offset + form.scale * unit_fraction(bits));
    return value == end ? last : value;
  });
}

// The running totals of a row's weights. Returns false if it has none.
template <typename T>
bool total_weights(const void* input, size_t row, std::span<double> totals) {
  const std::span logits(static_cast<const T*>(input) + row * totals.size(), totals.size());
  double largest = -HUGE_VAL;
  for (const double logit : logits) {
    if (std::isfinite(logit)) largest = std::max(largest, logit);
  }
  double total = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (std::isfinite(logits[i])) total += math::exp(logits[i] - largest);
    totals[i] = total;
  }
  return total > 0;
}

}  // namespace

Step random_step(DType type, const Shape& shape, Distribution distribution, RandomStream stream) {
  const auto count = static_cast<size_t>(element_count(shape));
  const auto draw = type == DType::f32 ? draw_numbers<float> : draw_numbers<double>;
  const auto run = [=](const Buffers& buffers, Executor& executor) {
    draw(buffers.outputs[0], count, distribution, RandomBits(stream, *buffers.draw), executor);
  };
  return {.output_shape = shape, .kernel = "philox", .run = run};
}

Step multinomial_step(DType type, const Shape& logits, int64_t samples, RandomStream stream) {
  require(logits.size() == 2, "the input has shape ", logits, ", but must be [batch, classes]");
  const auto rows = static_cast<size_t>(logits[0]);
  const auto classes = static_cast<size_t>(logits[1]);
  const auto count = static_cast<size_t>(samples);
  const auto total = type == DType::f32 ? total_weights<float> : total_weights<double>;
  const WorkspaceLayout layout = {.per_thread = checked_mul(classes, sizeof(double))};
  const auto run = [=](const Buffers& buffers, Executor& executor) {
    const RandomBits source(stream, *buffers.draw);
    std::atomic<bool> lacks_classes = false;
    const size_t grain = ceil_div<size_t>(256, classes + count);
    parallel_ranges(executor, rows, grain, [&](size_t begin, size_t end, int thread) {
      const std::span totals(
          reinterpret_cast<double*>(layout.thread_part(buffers.workspace, thread)), classes);
      for (size_t row = begin; row < end; ++row) {
        if (!total(buffers.inputs[0], row, totals)) {
          lacks_classes = true;
          return;
        }
        for (size_t i = row * count; i < (row + 1) * count; ++i) {
          const double point = unit_fraction(source.pair(i / 2)[i % 2]) * totals.back();
          static_cast<int64_t*>(buffers.outputs[0])[i] =
              std::upper_bound(totals.begin(), totals.end() - 1, point) - totals.begin();
        }
      }
    });
    require(!lacks_classes, "a row of the input has no finite logit");
  };
  return {
      .output_shape = {logits[0], samples}, .kernel = "philox", .workspace = layout, .run = run};
}

}  // namespace lowbit::ops
