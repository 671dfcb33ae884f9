// Elements are read as unsigned keys in the same order, so only that reading depends on their type.
#include "ops/ranking.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "ops/cast.h"
#include "ops/element_types.h"
#include "ops/lines.h"

namespace lowbit::ops {
namespace {

constexpr size_t kChunk = 256;
constexpr uint64_t kTopBit = uint64_t{1} << 63;
constexpr uint64_t kNanKey = UINT64_MAX;

template <typename T>
uint64_t key_of(T value) {
  if constexpr (std::is_same_v<T, Half>) {
    return key_of(to_float(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<int64_t>(double{value} + 0.0);
    return std::isnan(value) ? kNanKey : static_cast<uint64_t>(bits ^ (bits >> 63 | INT64_MIN));
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kTopBit : 0);
  }
}

template <typename T>
void read_keys(const void* input, size_t first, size_t stride, size_t count, uint64_t* keys) {
  const T* from = static_cast<const T*>(input) + first;
  for (size_t i = 0; i < count; ++i) keys[i] = key_of(from[i * stride]);
}

/// Reads lines as keys of which the greatest is sought.
class KeyReader {
 public:
  KeyReader(const Ranking& ranking, const Lines& lines)
      : lines_(lines), flip_(ranking.seeks_greatest ? 0 : UINT64_MAX) {
    if (is_vector_float(ranking.type)) {
      read_ = ranking.type == DType::f32 ? read_keys<float> : read_keys<Half>;
    } else {
      read_ = with_plain_type(ranking.type, []<typename T>(T) { return &read_keys<T>; });
    }
    // A NaN's key is 0 once it is flipped; wrapping around makes it the greatest again.
    nan_shift_ = is_float(ranking.type) && !ranking.seeks_greatest ? 1 : 0;
  }

  /// Calls `body(key, index)` for each element of a line.
  template <typename Body>
  void scan(const void* input, size_t line, const Body& body) const {
    const size_t start = lines_.start(line, lines_.length);
    uint64_t keys[kChunk];
    for (size_t first = 0; first < lines_.length; first += kChunk) {
      const size_t count = std::min(kChunk, lines_.length - first);
      read_(input, start + first * lines_.stride, lines_.stride, count, keys);
      for (size_t i = 0; i < count; ++i) body(keys[i] ^ flip_, first + i);
    }
  }

  size_t extreme(const void* input, size_t line, bool takes_last) const {
    uint64_t best = 0;
    size_t place = 0;
    scan(input, line, [&](uint64_t flipped, size_t index) {
      const uint64_t key = flipped - nan_shift_;
      if (key < best || (key == best && !takes_last)) return;
      best = key;
      place = index;
    });
    return place;
  }

 private:
  Lines lines_;
  uint64_t flip_;
  uint64_t nan_shift_;
  void (*read_)(const void*, size_t, size_t, size_t, uint64_t*);
};

struct Candidate {
  uint64_t key;
  size_t index;

  /// The better one comes first.
  bool operator<(const Candidate& other) const {
    return key != other.key ? key > other.key : index < other.index;
  }
};

/// Leaves the best `k` in order at the front of `pool`, which holds `2 * k`. Whenever it fills, its
/// worse half is dropped and sets the bar for the rest, so the time is linear.
void find_best(const KeyReader& reader, const void* input, size_t line, size_t k, Candidate* pool) {
  size_t size = 0;
  uint64_t bar = 0;
  reader.scan(input, line, [&](uint64_t key, size_t index) {
    if (key <= bar && index >= k) return;
    pool[size++] = {key, index};
    if (size < 2 * k) return;
    std::nth_element(pool, pool + k - 1, pool + size);
    bar = pool[k - 1].key;
    size = k;
  });
  std::sort(pool, pool + size);
}

Step ranking_step(const char* kernel, Shape shape, const Lines& lines, int64_t length) {
  const auto operations = static_cast<double>(element_count(shape));
  shape[lines.axis] = length;
  return {.output_shape = std::move(shape), .kernel = kernel, .operations = operations};
}

}  // namespace

Step extreme_index_step(const Ranking& ranking, bool takes_last, const Shape& shape) {
  const Lines lines(shape, ranking.axis);
  require(lines.length > 0 || lines.count == 0, "axis ", ranking.axis, " of ", shape,
          " is empty, and so has no extreme");
  Step step = ranking_step("extreme-index/loop", shape, lines, 1);
  step.run = [=, reader = KeyReader(ranking, lines)](const Buffers& buffers, Executor& executor) {
    lines.for_each(executor, [&](size_t line, int) {
      static_cast<int64_t*>(buffers.outputs[0])[line] =
          static_cast<int64_t>(reader.extreme(buffers.inputs[0], line, takes_last));
    });
  };
  return step;
}

Step extreme_mask_step(const Ranking& ranking, bool flattens, const Shape& shape) {
  const Lines lines(shape, ranking.axis, flattens);
  Step step = ranking_step("extreme-mask/loop", shape, lines, shape[lines.axis]);
  step.run = [lines, reader = KeyReader(ranking, lines), one = filled(ranking.type, {}, 1),
              size = element_size(ranking.type)](const Buffers& buffers, Executor& executor) {
    auto* output = static_cast<std::byte*>(buffers.outputs[0]);
    std::fill_n(output, lines.count * lines.length * size, std::byte{0});
    lines.for_each(executor, [&](size_t line, int) {
      const size_t index = reader.extreme(buffers.inputs[0], line, false);
      std::memcpy(output + (lines.start(line, lines.length) + index * lines.stride) * size,
                  one.raw_data(), size);
    });
  };
  return step;
}

Step top_k_step(const Ranking& ranking, int64_t k, const Shape& shape) {
  const Lines lines(shape, ranking.axis);
  require(k >= 0 && k <= shape[lines.axis], "k is ", k, ", but axis ", ranking.axis, " of ", shape,
          " has ", lines.length, " elements");
  const auto kept = static_cast<size_t>(k);
  Step step = ranking_step("top-k/loop", shape, lines, k);
  step.workspace.per_thread = lines.count == 0 ? 0 : checked_mul(kept, 2 * sizeof(Candidate));
  step.run = [lines, kept, reader = KeyReader(ranking, lines), pool_bytes = step.workspace.size(1),
              size = element_size(ranking.type)](const Buffers& buffers, Executor& executor) {
    if (kept == 0) return;
    const auto* input = static_cast<const std::byte*>(buffers.inputs[0]);
    lines.for_each(executor, [&](size_t line, int thread) {
      auto* best = reinterpret_cast<Candidate*>(buffers.workspace + pool_bytes * thread);
      find_best(reader, input, line, kept, best);
      const size_t from = lines.start(line, lines.length);
      for (size_t i = 0, to = lines.start(line, kept); i < kept; ++i, to += lines.stride) {
        std::memcpy(static_cast<std::byte*>(buffers.outputs[0]) + to * size,
                    input + (from + best[i].index * lines.stride) * size, size);
        static_cast<int64_t*>(buffers.outputs[1])[to] = static_cast<int64_t>(best[i].index);
      }
    });
  };
  return step;
}

}  // namespace lowbit::ops
