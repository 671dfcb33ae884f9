// ArgMax, ArgMin, Hardmax and TopK. Each element is mapped to an unsigned 64-bit key that sorts in
// the same order, so one search serves every type. For f32, kernels find a line's extreme, and skip
// the elements that cannot be among the first k.
#include "ops/reduce/ranking.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/reduction/reduction.h"
#include "ops/copy/copying.h"
#include "ops/element_types.h"
#include "ops/elementwise/cast.h"
#include "ops/encoding.h"
#include "ops/reduce/lines.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

constexpr size_t kChunk = 256;
constexpr size_t kFew = 32;
constexpr size_t kRankingGrain = 16384;
constexpr uint64_t kTopBit = uint64_t{1} << 63;
constexpr uint64_t kNanKey = UINT64_MAX;
constexpr int kPlaceBits = 56;
constexpr uint64_t kPlaceMask = (uint64_t{1} << kPlaceBits) - 1;

template <typename T>
uint64_t key_of(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<int64_t>(double{value} + 0.0);
    return std::isnan(value) ? kNanKey : static_cast<uint64_t>(bits ^ (bits >> 63 | INT64_MIN));
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kTopBit : 0);
  }
}

/// The inverse of `key_of`, for a float.
float float_of(uint64_t key) {
  return static_cast<float>(std::bit_cast<double>((key & kTopBit) != 0 ? key ^ kTopBit : ~key));
}

template <typename T>
void read_keys(const void* input, size_t first, size_t stride, size_t count, uint64_t* keys) {
  const T* from = static_cast<const T*>(input) + first;
  for (size_t i = 0; i < count; ++i) keys[i] = key_of(from[i * stride]);
}

/// Reads lines as keys. A search for the least flips the keys, so the greatest key always wins.
class KeyReader {
 public:
  KeyReader(const Ranking& ranking, const Lines& lines)
      : ranking_(ranking), lines_(lines), flip_(ranking.seeks_greatest ? 0 : UINT64_MAX) {
    if (ranking.type == DType::f32) {
      read_ = read_keys<float>;
    } else {
      read_ = with_fallback_type(ranking.type, []<typename T>(T) { return &read_keys<T>; });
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

  /// The same, but it may skip elements whose key is not above `bar`, which `body` may raise.
  template <typename Body>
  void scan_above(const void* input, size_t line, const uint64_t& bar, const Body& body) const {
    if (!screens()) return scan(input, line, body);
    const auto find = ranking_.table.reduction.find_contenders;
    uint32_t places[kChunk];
    // The chunks start small, while the bar is still low.
    for (size_t first = 0, size = kFew; first < lines_.length;
         first += size, size = std::min(first, kChunk)) {
      const float* chunk = static_cast<const float*>(input) + line * lines_.length + first;
      // The lowest key reads as NaN, which lets everything pass.
      const size_t found = find(chunk, std::min(size, lines_.length - first), float_of(bar ^ flip_),
                                ranking_.seeks_greatest, places);
      for (const uint32_t place : std::span(places, found))
        body(key_of(chunk[place]) ^ flip_, first + place);
    }
  }

  /// Calls `body(line, index)` with the extreme of each line.
  template <typename Body>
  void for_each_extreme(const void* input, bool takes_last, Executor& executor,
                        const Body& body) const {
    if (lines_.length == 0) return;
    const size_t grain = ceil_div(kRankingGrain, lines_.length);
    parallel_ranges(executor, lines_.count, grain, [&](size_t line, size_t end, int) {
      int32_t places[kChunk];
      while (line < end && searches()) {
        const size_t adjacent = lines_.stride == 1 ? kChunk : lines_.stride - line % lines_.stride;
        const size_t count = std::min({kChunk, adjacent, end - line});
        ranking_.table.reduction.find_extremes(
            {static_cast<const float*>(input) + lines_.start(line, lines_.length), lines_.length,
             lines_.stride, count, ranking_.seeks_greatest, takes_last, places});
        for (const int32_t place : std::span(places, count))
          body(line++, static_cast<size_t>(place));
      }
      for (; line < end; ++line) body(line, extreme(input, line, takes_last));
    });
  }

  /// Whether `scan_above`, and whether `for_each_extreme`, can use a vector kernel.
  bool screens() const {
    return ranking_.type == DType::f32 && lines_.stride == 1 && lines_.length > 2 * kFew;
  }
  bool searches() const {
    return ranking_.type == DType::f32 && lines_.length <= kernels::kLongestSearch;
  }

 private:
  // A byte and its place share one integer, so the search has no branch. Quantized segmentation
  // models end with one for each pixel.
  size_t extreme_byte(const void* input, size_t line, bool takes_last) const {
    const uint8_t* bytes = static_cast<const uint8_t*>(input) + lines_.start(line, lines_.length);
    const auto flip = static_cast<uint8_t>(flip_ ^ sign_flip(ranking_.type));
    const uint64_t place_flip = takes_last ? 0 : kPlaceMask;
    uint64_t best = 0;
    for (size_t i = 0; i < lines_.length; ++i) {
      const auto byte = static_cast<uint8_t>(bytes[i * lines_.stride] ^ flip);
      best = std::max(best, uint64_t{byte} << kPlaceBits | (i ^ place_flip));
    }
    return (best ^ place_flip) & kPlaceMask;
  }

  size_t extreme(const void* input, size_t line, bool takes_last) const {
    if (is_8_bit(ranking_.type)) return extreme_byte(input, line, takes_last);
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

  Ranking ranking_;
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
  reader.scan_above(input, line, bar, [&](uint64_t key, size_t index) {
    if (key <= bar && index >= k) return;
    pool[size++] = {key, index};
    if (size < 2 * k) return;
    std::nth_element(pool, pool + k - 1, pool + size);
    bar = pool[k - 1].key;
    size = k;
  });
  std::nth_element(pool, pool + k - 1, pool + size);
  std::sort(pool, pool + k - 1);
}

/// The same for a small `k`, where it is quicker to keep the best in order all along.
void find_few_best(const KeyReader& reader, const void* input, size_t line, size_t k,
                   Candidate* best) {
  uint64_t bar = 0;
  reader.scan_above(input, line, bar, [&](uint64_t key, size_t index) {
    if (key <= bar && index >= k) return;
    size_t place = std::min(index, k - 1);
    for (; place > 0 && best[place - 1].key < key; --place) best[place] = best[place - 1];
    best[place] = {key, index};
    if (index >= k - 1) bar = best[k - 1].key;
  });
}

Step ranking_step(std::string kernel, Shape shape, const Lines& lines, int64_t length) {
  const auto operations = static_cast<double>(element_count(shape));
  shape[lines.axis] = length;
  return {.output_shape = std::move(shape), .kernel = std::move(kernel), .operations = operations};
}

const char* back_end(const Ranking& ranking, bool has_kernel) {
  return has_kernel ? ranking.table.isa : "loop";
}

}  // namespace

Step extreme_index_step(const Ranking& ranking, bool takes_last, const Shape& shape) {
  const Lines lines(shape, ranking.axis);
  require(lines.length > 0 || lines.count == 0, "axis ", ranking.axis, " of ", shape,
          " is empty, and so has no extreme");
  const KeyReader reader(ranking, lines);
  Step step =
      ranking_step(text("extreme-index/", back_end(ranking, reader.searches())), shape, lines, 1);
  step.run = [=](const Buffers& buffers, Executor& executor) {
    reader.for_each_extreme(
        buffers.inputs[0], takes_last, executor, [&](size_t line, size_t index) {
          static_cast<int64_t*>(buffers.outputs[0])[line] = static_cast<int64_t>(index);
        });
  };
  return step;
}

Step extreme_mask_step(const Ranking& ranking, bool flattens, const Shape& shape) {
  const Lines lines(shape, ranking.axis, flattens);
  const KeyReader reader(ranking, lines);
  Step step = ranking_step(text("extreme-mask/", back_end(ranking, reader.searches())), shape,
                           lines, shape[lines.axis]);
  step.run = [lines, reader, one = filled(ranking.type, {}, 1), size = element_size(ranking.type)](
                 const Buffers& buffers, Executor& executor) {
    auto* output = static_cast<std::byte*>(buffers.outputs[0]);
    std::fill_n(output, lines.count * lines.length * size, std::byte{0});
    reader.for_each_extreme(buffers.inputs[0], false, executor, [&](size_t line, size_t index) {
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
  const KeyReader reader(ranking, lines);
  // Among the least, a NaN comes last, so only the greatest is also the extreme.
  const bool is_extreme = k == 1 && ranking.seeks_greatest;
  const bool has_kernel = is_extreme ? reader.searches() : reader.screens();
  Step step = ranking_step(text("top-k/", back_end(ranking, has_kernel)), shape, lines, k);
  step.workspace.per_thread = lines.count == 0 ? 0 : checked_mul(kept, 2 * sizeof(Candidate));
  step.run = [=, workspace = step.workspace, size = element_size(ranking.type)](
                 const Buffers& buffers, Executor& executor) {
    if (kept == 0) return;
    const std::byte* input = input_bytes(buffers);
    const auto write = [&](size_t line, const Candidate* best) {
      const size_t from = lines.start(line, lines.length);
      for (size_t i = 0, to = lines.start(line, kept); i < kept; ++i, to += lines.stride) {
        copy_item(output_bytes(buffers) + to * size,
                  input + (from + best[i].index * lines.stride) * size, size);
        static_cast<int64_t*>(buffers.outputs[1])[to] = static_cast<int64_t>(best[i].index);
      }
    };
    if (is_extreme) {
      return reader.for_each_extreme(input, false, executor, [&](size_t line, size_t index) {
        const Candidate best = {0, index};
        write(line, &best);
      });
    }
    lines.for_each(executor, [&](size_t line, int thread) {
      auto* best = reinterpret_cast<Candidate*>(workspace.thread_part(buffers.workspace, thread));
      (kept <= kFew ? find_few_best : find_best)(reader, input, line, kept, best);
      write(line, best);
    });
  };
  return step;
}

}  // namespace lowbit::ops
