// Attention with an online softmax, as in FlashAttention, so that only one tile of scores exists at
// a time.
//
// A tile of keys and values is packed into panels, as weights are for a matrix product. Then each
// band of query rows is multiplied with the keys, its scores become `exp(score - peak)`, and the
// values with those weights are added to its sums. The peak is a row's highest score so far; when
// it rises, the earlier sums are scaled down to match.
#include "ops/attention/block.h"

#include <algorithm>
#include <cmath>

#include "kernels/attention/attention.h"
#include "kernels/gemm/gemm.h"
#include "kernels/transpose/transpose.h"

namespace lowbit::ops {
namespace {

/// The tile's size affects the rounding of the sums, so it is the same on every back end.
constexpr size_t kTileKeys = 256;
/// The padding keeps the rows of a band from mapping to the same cache sets.
constexpr size_t kScoreStride = kTileKeys + 16;
constexpr float kLowest = -std::numeric_limits<float>::infinity();
constexpr std::array<float, kernels::kChannelSlack> kZeros = {};

/// A value for each row of a band.
template <typename T>
using ForRows = std::array<T, kAttentionBand>;

constexpr ForRows<size_t> multiples_of(size_t stride) {
  ForRows<size_t> multiples{};
  for (size_t row = 0; row < kAttentionBand; ++row) multiples[row] = row * stride;
  return multiples;
}

constexpr ForRows<size_t> kScoreOffsets = multiples_of(kScoreStride);
constexpr ForRows<size_t> kScoreByteOffsets = multiples_of(kScoreStride * sizeof(float));

/// Where the parts of the scratch memory start, in floats. The keys come first.
struct ScratchLayout {
  ScratchLayout(const AttentionLayout& layout, const kernels::Table& table) {
    const size_t width = round_up(layout.value_size, table.gemm.panel_columns);
    values = checked_mul(layout.depth, kTileKeys);
    products = checked_add(values, checked_mul(width, kTileKeys));
    scores = checked_add(products, kAttentionBand * table.gemm.panel_columns);
    sums = checked_add(scores, kAttentionBand * kScoreStride);
    end = checked_add(sums, checked_mul(width, std::min(layout.rows(), kMostAttentionRows)));
  }

  size_t values;
  size_t products;
  size_t scores;
  size_t sums;
  size_t end;
};

struct Range {
  size_t begin;
  size_t end;

  size_t size() const { return end > begin ? end - begin : 0; }
};

struct Row {
  size_t head;
  size_t query;
  Range keys;  // Those that it sees.

  size_t offset(const AttentionOperand& operand) const {
    return head * operand.head_stride + query * operand.row_stride;
  }
};

class Attender {
 public:
  Attender(const AttentionSpec& spec, const AttentionLayout& layout, const kernels::Table& table,
           const Buffers& buffers, const AttentionBlock& block, std::byte* scratch)
      : spec_(spec),
        layout_(layout),
        table_(table),
        buffers_(buffers),
        block_(block),
        panel_(table.gemm.panel_columns),
        panel_offsets_(multiples_of(panel_)),
        scratch_(reinterpret_cast<float*>(scratch)),
        parts_(layout, table),
        output_(static_cast<float*>(buffers.outputs[0]) +
                layout.unit_offset(layout.output, block.unit)) {
    scales_.fill(static_cast<float>(layout.scale));
  }

  void run() {
    gather();
    if (spec_.result == AttentionResult::scores) return;
    if (spec_.result == AttentionResult::values && !sums_look_finite()) {
      skips_masked_values_ = true;
      gather();
    }
    for (size_t row = 0; row < block_.rows; row += kAttentionBand) finish(band_from(row));
  }

 private:
  void gather() {
    start_rows();
    const bool attends = spec_.result == AttentionResult::values;
    const Range seen = keys_of({0, block_.rows});
    for (size_t first = seen.begin / kTileKeys * kTileKeys; first < seen.end; first += kTileKeys) {
      tile_ = {first, std::min(first + kTileKeys, seen.end)};
      pack_keys();
      if (attends) pack_values();
      for (size_t row = 0; row < block_.rows; row += kAttentionBand) {
        const Range band = band_from(row);
        const Range keys = keys_of(band);
        if (keys.end <= tile_.begin || keys.begin >= tile_.end) continue;
        const size_t count = std::min(keys.end, tile_.end) - tile_.begin;
        score(band, count);
        if (!attends) keep_scores(band, count);
        if (skips_masked_values_) {
          for (size_t one = band.begin; one < band.end; ++one) add_unmasked_values(one, count);
          continue;
        }
        table_.attention.weigh(score_band(band, count), &softmaxes_[row]);
        if (attends) add_values(band, count);
      }
    }
  }

  // Checks one row of each band. That is enough, because an infinite or NaN value spoils all rows
  // of its band, even those that give it a weight of 0.
  bool sums_look_finite() const {
    for (size_t row = 0; row < block_.rows; row += kAttentionBand) {
      for (size_t column = 0; column < layout_.value_size; column += panel_) {
        const float* first = sums(row, column);
        const float* last = first + std::min(panel_, layout_.value_size - column);
        if (!std::all_of(first, last, [](float sum) { return std::isfinite(sum); })) return false;
      }
    }
    return true;
  }

  template <typename T>
  const T* input(size_t index) const {
    return static_cast<const T*>(buffers_.inputs[index]) +
           layout_.unit_offset(layout_.inputs[index], block_.unit);
  }
  float* scores(size_t row) const {
    return scratch_ + parts_.scores + row % kAttentionBand * kScoreStride;
  }
  Range band_from(size_t row) const { return {row, std::min(row + kAttentionBand, block_.rows)}; }
  kernels::ScoreBand score_band(Range band, size_t count) const {
    return {scores(0), kScoreStride, band.size(), count};
  }
  ForRows<size_t> offsets_in(const AttentionOperand& operand, Range band, size_t unit = 1) const {
    ForRows<size_t> offsets;
    for (size_t i = 0; i < band.size(); ++i)
      offsets[i] = rows_[band.begin + i].offset(operand) * unit;
    return offsets;
  }
  // As [panel][row][column].
  float* sums(size_t row, size_t column = 0) const {
    return scratch_ + parts_.sums + column * block_.rows + row * panel_;
  }

  void start_rows() {
    // Far beyond any number of keys, and small enough to add up.
    const auto bounded = [](int64_t value) {
      constexpr int64_t kFar = int64_t{1} << 60;
      return std::clamp(value, -kFar, kFar);
    };
    size_t operand = 3 + spec_.masks.size();
    start_softmaxes(spec_.has_sinks ? operand++ : 0);
    const int64_t start = spec_.has_positions ? bounded(*input<int64_t>(operand++)) : 0;
    auto count = static_cast<int64_t>(layout_.unmasked_keys);
    if (spec_.has_key_counts) count = std::min(*input<int64_t>(operand), count);
    size_t head = block_.first_row / layout_.queries;
    size_t query = block_.first_row % layout_.queries;
    for (Row& row : std::span(rows_).first(block_.rows)) {
      const int64_t position = start + static_cast<int64_t>(query);
      const int64_t begin = spec_.look_back < 0 ? 0 : position - bounded(spec_.look_back);
      const int64_t end = spec_.look_ahead < 0 ? count : position + bounded(spec_.look_ahead) + 1;
      const auto key = [&](int64_t at) { return static_cast<size_t>(std::clamp(at, {}, count)); };
      row = {head, query, {key(begin), key(end)}};
      if (spec_.result != AttentionResult::values) {
        std::fill_n(output_ + row.offset(layout_.output), layout_.keys, kLowest);
      }
      query = query + 1 == layout_.queries ? 0 : query + 1;
      head += query == 0 ? 1 : 0;
    }
    std::fill_n(sums(0), round_up(layout_.value_size, panel_) * block_.rows, 0.0F);
  }

  // A sink is the first score of its rows.
  void start_softmaxes(size_t sinks) {
    std::fill_n(softmaxes_.begin(), block_.rows, kernels::RunningSoftmax{kLowest, 1, 0});
    for (size_t row = 0; spec_.has_sinks && row < block_.rows; ++row) {
      const size_t head = (block_.first_row + row) / layout_.queries;
      const float sink = input<float>(sinks)[head * layout_.inputs[sinks].head_stride];
      if (sink != kLowest) softmaxes_[row] = {sink, 1, std::isnan(sink) ? double{sink} : 1};
    }
  }

  Range keys_of(Range rows) const {
    Range keys = {layout_.keys, 0};
    for (const Row& row : std::span(rows_).subspan(rows.begin, rows.size())) {
      keys = {std::min(keys.begin, row.keys.begin), std::max(keys.end, row.keys.end)};
    }
    return keys;
  }

  size_t panel_width(size_t columns) const {
    return round_up(std::min(columns, panel_), table_.gemm.lanes);
  }

  void pack_keys() const {
    if (layout_.depth == 0) return;
    const AttentionOperand& keys = layout_.inputs[1];
    const float* first = input<float>(1);
    for (size_t key = 0; key < tile_.size(); key += panel_) {
      const float* from = first + (tile_.begin + key) * keys.row_stride;
      float* to = scratch_ + key * layout_.depth;
      const size_t count = std::min(panel_, tile_.size() - key);
      const size_t width = panel_width(count);
      if (keys.row_stride == 1) {
        table_.attention.pack(from, keys.column_stride, layout_.depth, count, to);
        continue;
      }
      if (count < width) std::fill_n(to, width * layout_.depth, 0.0F);
      transpose(from, count, to, width);
    }
  }

  void transpose(const float* from, size_t count, float* to, size_t width) const {
    const AttentionOperand& keys = layout_.inputs[1];
    if (keys.row_stride == 0) {  // One key, which a mask may broadcast.
      for (size_t k = 0; k < layout_.depth; ++k) {
        std::fill_n(to + k * width, count, from[k * keys.column_stride]);
      }
      return;
    }
    const auto bytes = [](size_t floats) { return static_cast<ptrdiff_t>(floats * sizeof(float)); };
    table_.transpose.transpose(
        {reinterpret_cast<const uint8_t*>(from), bytes(keys.row_stride),
         reinterpret_cast<uint8_t*>(to), bytes(width), static_cast<ptrdiff_t>(count),
         static_cast<ptrdiff_t>(layout_.depth)},
        sizeof(float));
  }

  void pack_values() {
    const size_t stride = layout_.inputs[2].row_stride;
    const size_t size = layout_.value_size;
    values_ = input<float>(2) + tile_.begin * stride;
    if (stride == size && size == panel_width(size)) return;  // Already laid out as one panel.
    float* packed = scratch_ + parts_.values;
    for (size_t column = 0; column < size; column += panel_) {
      table_.attention.pack(values_ + column, stride, tile_.size(), std::min(panel_, size - column),
                            packed + column * kTileKeys);
    }
    values_ = packed;
  }

  /// The left matrix of a product: a band's rows, each `depth` floats at an offset in bytes.
  struct Left {
    const float* base;
    size_t rows;
    size_t depth;
    const ForRows<size_t>& offsets;
  };

  void multiply(const Left& left, const float* panel, size_t columns, const float* initial,
                float* sums) {
    const kernels::Run run = {0, left.depth * sizeof(float)};
    job_.rows = {reinterpret_cast<const std::byte*>(left.base),
                 left.offsets.data(),
                 left.rows,
                 &run,
                 1,
                 left.depth};
    job_.upcoming = job_.weights = reinterpret_cast<const std::byte*>(panel);
    job_.vectors = panel_width(columns) / table_.gemm.lanes;
    job_.initial_sums = initial;
    job_.kept_sums = reinterpret_cast<int32_t*>(sums);
    table_.gemm.multiply_floats(job_);
  }

  // The band's scores for the tile's first `count` keys.
  void score(Range band, size_t count) {
    const ForRows<size_t> offsets = offsets_in(layout_.inputs[0], band, sizeof(float));
    const Left queries = {input<float>(0), band.size(), layout_.depth, offsets};
    float* products = scratch_ + parts_.products;
    if (layout_.depth == 0) std::fill_n(products, kAttentionBand * panel_, 0.0F);
    for (size_t key = 0; key < count; key += panel_) {
      if (layout_.depth > 0) {
        multiply(queries, scratch_ + key * layout_.depth, tile_.size() - key, kZeros.data(),
                 products);
      }
      table_.attention.scale({products, panel_, band.size(), std::min(panel_, count - key)},
                             scales_.data(), scores(0) + key, kScoreOffsets.data());
    }
    if (spec_.softcap > 0) table_.attention.cap(score_band(band, count), spec_.softcap);
    for (size_t mask = 0; mask < spec_.masks.size(); ++mask) apply_mask(mask, band, count);
    for (size_t row = band.begin; row < band.end; ++row) {
      if (rows_[row].keys.begin <= tile_.begin && rows_[row].keys.end >= tile_.end) continue;
      const auto place = [&](size_t key) {
        return scores(row) + (std::clamp(key, tile_.begin, tile_.begin + count) - tile_.begin);
      };
      std::fill(scores(row), place(rows_[row].keys.begin), kLowest);
      std::fill(place(rows_[row].keys.end), scores(row) + count, kLowest);
    }
  }

  void apply_mask(size_t index, Range band, size_t count) const {
    const ScoreMask& mask = spec_.masks[index];
    const AttentionOperand& operand = layout_.inputs[3 + index];
    const void* data = buffers_.inputs[3 + index];
    const size_t stride = operand.column_stride;
    const size_t start = layout_.unit_offset(operand, block_.unit) + tile_.begin * stride;
    const ForRows<size_t> offsets = offsets_in(operand, band);
    if (mask.kind == ScoreMask::add) {
      table_.attention.add(score_band(band, count),
                           {static_cast<const float*>(data) + start, offsets.data(), stride},
                           spec_.zero_rows == ZeroRows::masked);
    } else {
      table_.attention.select(score_band(band, count),
                              {static_cast<const uint8_t*>(data) + start, offsets.data(), stride},
                              mask.kind == ScoreMask::keep_if_true, mask.fill);
    }
  }

  kernels::ScoreBand sum_band(Range band, size_t column) const {
    return {sums(band.begin, column), panel_, band.size(),
            std::min(panel_, layout_.value_size - column)};
  }

  void add_values(Range band, size_t count) {
    ForRows<float> factors;
    bool shrinks = false;
    for (size_t i = 0; i < band.size(); ++i) {
      factors[i] = softmaxes_[band.begin + i].shrinkage;
      shrinks |= factors[i] != 1;
    }
    for (size_t column = 0; column < layout_.value_size; column += panel_) {
      const kernels::ScoreBand held = sum_band(band, column);
      if (shrinks) table_.attention.scale(held, factors.data(), held.scores, panel_offsets_.data());
      multiply({scores(0), band.size(), count, kScoreByteOffsets}, values_ + column * kTileKeys,
               layout_.value_size - column, nullptr, held.scores);
    }
  }

  // The slow path for one row: adds its weighted values, skipping the keys whose score is -inf.
  void add_unmasked_values(size_t row, size_t count) {
    float* weights = scores(row);
    std::array<bool, kTileKeys> is_masked{};
    for (size_t key = 0; key < count; ++key) is_masked[key] = weights[key] == kLowest;
    table_.attention.weigh({weights, kScoreStride, 1, count}, &softmaxes_[row]);
    for (size_t column = 0; column < layout_.value_size; column += panel_) {
      const kernels::ScoreBand held = sum_band({row, row + 1}, column);
      const float shrinkage = softmaxes_[row].shrinkage;
      if (shrinkage != 1)
        table_.attention.scale(held, &shrinkage, held.scores, panel_offsets_.data());
      for (size_t begin = 0; begin < count; ++begin) {
        size_t end = begin;
        while (end < count && !is_masked[end]) ++end;
        if (end == begin) continue;
        multiply({weights + begin, 1, end - begin, kScoreByteOffsets},
                 values_ + column * kTileKeys + begin * panel_width(held.count), held.count,
                 nullptr, held.scores);
        begin = end;
      }
    }
  }

  void keep_scores(Range band, size_t count) const {
    for (size_t row = band.begin; row < band.end; ++row) {
      std::copy_n(scores(row), count, output_ + rows_[row].offset(layout_.output) + tile_.begin);
    }
  }

  void finish(Range band) const {
    const bool attends = spec_.result == AttentionResult::values;
    const ForRows<size_t> offsets = offsets_in(layout_.output, band);
    ForRows<float> factors;
    for (size_t i = 0; i < band.size(); ++i) {
      factors[i] = static_cast<float>(1 / softmaxes_[band.begin + i].total);
    }
    for (size_t column = 0; attends && column < layout_.value_size; column += panel_) {
      table_.attention.scale(sum_band(band, column), factors.data(), output_ + column,
                             offsets.data());
    }
    for (size_t i = 0; i < band.size(); ++i) {
      const kernels::RunningSoftmax& softmax = softmaxes_[band.begin + i];
      if (layout_.keys == 0 || (softmax.total == 0 && spec_.zero_rows != ZeroRows::none) ||
          (std::isnan(softmax.total) && spec_.zero_rows == ZeroRows::all)) {
        std::fill_n(output_ + offsets[i], attends ? layout_.value_size : layout_.keys, 0.0F);
      } else if (!attends) {
        turn_into_weights(output_ + offsets[i], softmax, factors[i]);
      }
    }
  }

  void turn_into_weights(float* row, kernels::RunningSoftmax softmax, float factor) const {
    for (size_t key = 0; key < layout_.keys; key += kTileKeys) {
      const kernels::ScoreBand one = score_band({0, 1}, std::min(kTileKeys, layout_.keys - key));
      std::copy_n(row + key, one.count, one.scores);
      table_.attention.weigh(one, &softmax);
      table_.attention.scale(one, &factor, row, &key);
    }
  }

  const AttentionSpec& spec_;
  const AttentionLayout& layout_;
  const kernels::Table& table_;
  const Buffers& buffers_;
  AttentionBlock block_;
  size_t panel_;
  ForRows<size_t> panel_offsets_;
  ForRows<float> scales_;
  float* scratch_;
  ScratchLayout parts_;
  float* output_;
  std::array<Row, kMostAttentionRows> rows_;
  std::array<kernels::RunningSoftmax, kMostAttentionRows> softmaxes_;
  kernels::PanelJob job_{};
  Range tile_ = {};
  const float* values_ = nullptr;
  bool skips_masked_values_ = false;
};

}  // namespace

size_t attention_scratch_size(const AttentionLayout& layout, const kernels::Table& table) {
  return checked_mul(ScratchLayout(layout, table).end, sizeof(float));
}

void attend(const AttentionSpec& spec, const AttentionLayout& layout, const kernels::Table& table,
            const Buffers& buffers, const AttentionBlock& block, std::byte* scratch) {
  Attender(spec, layout, table, buffers, block, scratch).run();
}

}  // namespace lowbit::ops
