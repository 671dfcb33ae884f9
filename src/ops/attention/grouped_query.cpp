// The rotated queries go to the workspace, and the keys and values to the present cache. Attention
// reads that cache itself if it is f32 and keeps every token. Otherwise it reads a staged copy in
// f32, where a new row has the value that the cache gives it, so that it does not matter in which
// call a token came.
#include "ops/attention/grouped_query.h"

#include <algorithm>
#include <utility>

#include "base/parallel.h"
#include "ops/attention/cache_rows.h"
#include "ops/attention/grouped_query_layout.h"
#include "ops/attention/rotary.h"
#include "ops/chain.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

class GroupedQuery {
  using enum GroupedQueryInput::Index;

 public:
  GroupedQuery(GroupedQueryLayout layout, const kernels::Table& table)
      : layout_(std::move(layout)),
        spec_(layout_.spec),
        rows_(spec_.cache, static_cast<size_t>(layout_.size), table),
        is_staged_(spec_.cache != DType::f32 || spec_.evicts),
        key_rows_(checked_add(layout_.present_rows, spec_.evicts ? layout_.tokens : 0)) {
    const Shape queries = {layout_.batch, layout_.tokens, spec_.heads, layout_.size};
    const Shape keys = {layout_.batch, spec_.key_heads, key_rows_, layout_.size};
    std::vector<Shape> shapes = {queries, keys, keys};
    queries_ = reserve(queries);
    lists_ = reserve({2, layout_.batch}, sizeof(int64_t));
    if (is_staged_) staged_ = {reserve(keys), reserve(keys)};
    if (layout_.has(kBias)) {
      shapes.push_back(layout_.bias);
      stages_bias_ = spec_.evicts || layout_.bias[3] > key_rows_;
    }
    if (stages_bias_) {
      shapes.back() = {layout_.batch, layout_.bias[1], layout_.tokens, key_rows_};
      bias_ = reserve(shapes.back());
    }
    if (layout_.has(kSinks)) shapes.push_back({spec_.heads});
    shapes.insert(shapes.end(), 2, {layout_.batch});
    attention_ = bind(AttentionResult::values, shapes, table);
    if (spec_.extra == AttentionResult::values) return;
    scoring_ = bind(spec_.extra, shapes, table);
    scores_ = reserve(scoring_.step.output_shape);
  }

  const Step& attention() const { return attention_.step; }

  WorkspaceLayout workspace() const {
    const WorkspaceLayout parts =
        room_for_either(attention_.step.workspace, scoring_.step.workspace);
    return {checked_add(reserved_, parts.shared), std::max(parts.per_thread, rows_.row_bytes())};
  }

  void run(const Buffers& buffers, Executor& executor) const {
    int64_t* starts = at<int64_t>(buffers, lists_);
    for (int64_t item = 0; item < layout_.batch; ++item) {
      layout_.check_sequence(buffers, item);
      const CachedSequence sequence = layout_.sequence(buffers, item);
      starts[item] = sequence.start - sequence.first_past;
      starts[layout_.batch + item] = sequence.total - sequence.first_past;
    }
    for_each(executor, layout_.batch * layout_.tokens, spec_.heads * layout_.size,
             [&](int64_t row, int /*thread*/) { prepare_queries(buffers, row); });
    for_each(executor, layout_.batch * spec_.key_heads * 2, key_rows_ * layout_.size,
             [&](int64_t task, int thread) { update_cache(buffers, task / 2, task % 2, thread); });
    if (stages_bias_) stage_bias(buffers);
    attend(attention_, buffers, buffers.outputs[0], executor);
    if (spec_.extra == AttentionResult::values) return;
    attend(scoring_, buffers, at<float>(buffers, scores_), executor);
    return_scores(buffers);
  }

 private:
  struct Bound {
    std::unique_ptr<Prepared> prepared;
    Step step;
  };

  template <typename T>
  static T* at(const Buffers& buffers, size_t offset) {
    return reinterpret_cast<T*>(buffers.workspace + offset);
  }

  template <typename Body>
  static void for_each(Executor& executor, int64_t count, int64_t floats_each, const Body& body) {
    constexpr int64_t kFloatsOfTask = 8192;
    const int64_t grain = kFloatsOfTask / std::max<int64_t>(floats_each, 1);
    parallel_ranges(executor, static_cast<size_t>(count), static_cast<size_t>(grain),
                    [&](size_t begin, size_t end, int thread) {
                      for (size_t i = begin; i < end; ++i) body(static_cast<int64_t>(i), thread);
                    });
  }

  size_t reserve(const Shape& shape, size_t element = sizeof(float)) {
    const size_t bytes = checked_mul(static_cast<size_t>(element_count(shape)), element);
    return std::exchange(reserved_, checked_add(reserved_, round_up(bytes, kAlignment)));
  }

  Bound bind(AttentionResult result, std::span<const Shape> shapes,
             const kernels::Table& table) const {
    AttentionSpec spec{.has_heads = true,
                       .scale = spec_.scale,
                       .softcap = spec_.softcap,
                       .look_back = spec_.window < 0 ? -1 : spec_.window - 1,
                       .look_ahead = spec_.is_causal ? 0 : -1,
                       .has_sinks = layout_.has(kSinks),
                       .has_positions = true,
                       .has_key_counts = true,
                       .zero_rows = ZeroRows::masked,
                       .result = result};
    spec.input_orders[0] = {0, 2, 1, 3};
    if (result == AttentionResult::values) spec.output_order = {0, 2, 1, 3};
    if (layout_.has(kBias)) spec.masks.emplace_back();
    Bound bound{prepare_attention(std::move(spec), table)};
    bound.step = bound.prepared->reshape(shapes);
    return bound;
  }

  // The heads of one new token: its queries (0), keys (1) or values (2).
  const float* new_heads(const Buffers& buffers, int64_t part, int64_t row) const {
    if (layout_.has(kKeys)) {
      const auto* all =
          layout_.operand<float>(buffers, static_cast<GroupedQueryInput::Index>(part));
      return all + row * (part == 0 ? spec_.heads : spec_.key_heads) * layout_.size;
    }
    const int64_t before = part == 0 ? 0 : spec_.heads + (part - 1) * spec_.key_heads;
    return layout_.operand<float>(buffers, kQueries) +
           (row * (spec_.heads + 2 * spec_.key_heads) + before) * layout_.size;
  }

  void rotate(const Buffers& buffers, int64_t row, int64_t heads, float* first) const {
    if (!layout_.has(kCosines)) return;
    const int64_t item = row / layout_.tokens;
    const int64_t position = layout_.position(buffers, item, layout_.sequence(buffers, item).start,
                                              row % layout_.tokens);
    const int64_t offset = std::clamp<int64_t>(position, 0, layout_.angle_rows - 1) * layout_.pairs;
    for (int64_t head = 0; head < heads; ++head) {
      rotate_head(layout_.operand<float>(buffers, kCosines) + offset,
                  layout_.operand<float>(buffers, kSines) + offset,
                  static_cast<size_t>(layout_.pairs), spec_.interleaved,
                  first + head * layout_.size);
    }
  }

  void prepare_queries(const Buffers& buffers, int64_t row) const {
    float* to = at<float>(buffers, queries_) + row * spec_.heads * layout_.size;
    std::copy_n(new_heads(buffers, 0, row), spec_.heads * layout_.size, to);
    rotate(buffers, row, spec_.heads, to);
  }

  // The keys (0) or the values (1) that attention reads.
  float* seen(const Buffers& buffers, size_t half) const {
    return is_staged_ ? at<float>(buffers, staged_[half])
                      : static_cast<float*>(buffers.outputs[1 + half]);
  }

  CacheRows::Scales scales_of(const Buffers& buffers, size_t half, int64_t head) const {
    const auto* scales = layout_.operand<float>(buffers, half == 0 ? kKeyScales : kValueScales);
    if (!layout_.scales_channels[half]) return {scales, 0};
    return {scales + head * layout_.size, 1};
  }

  // `unit` is one key head of one sequence.
  void update_cache(const Buffers& buffers, int64_t unit, size_t half, int thread) const {
    const int64_t item = unit / spec_.key_heads;
    const int64_t head = unit % spec_.key_heads;
    const CachedSequence sequence = layout_.sequence(buffers, item);
    const auto bytes = static_cast<int64_t>(rows_.row_bytes());
    const CacheRows::Scales scales = scales_of(buffers, half, head);
    auto* present =
        static_cast<std::byte*>(buffers.outputs[1 + half]) + unit * layout_.present_rows * bytes;
    std::byte* const end = present + layout_.present_rows * bytes;
    float* floats = seen(buffers, half) + unit * key_rows_ * layout_.size;

    const int64_t old = sequence.stored - sequence.first_past;
    if (old > 0) {
      const std::byte* past =
          layout_.operand<std::byte>(buffers, half == 0 ? kPastKeys : kPastValues) +
          unit * layout_.past_rows * bytes;
      const int64_t evicted = std::min(sequence.first_present - sequence.first_past, old);
      present = std::copy(past + evicted * bytes, past + old * bytes, present);
      if (is_staged_) rows_.decode(past, static_cast<size_t>(old), scales, floats);
    }
    for (int64_t token = 0; token < sequence.appended; ++token) {
      const int64_t row = item * layout_.tokens + token;
      float* to = floats + (old + token) * layout_.size;
      std::copy_n(new_heads(buffers, half == 0 ? 1 : 2, row) + head * layout_.size, layout_.size,
                  to);
      if (half == 0) rotate(buffers, row, 1, to);
      const bool stays = sequence.stored + token >= sequence.first_present;
      if (is_staged_) {
        std::byte* stored = stays ? present : workspace().thread_part(buffers.workspace, thread);
        rows_.encode(to, scales, stored);
        rows_.decode(stored, 1, scales, to);
      }
      if (stays) present += bytes;
    }
    std::fill(present, end, std::byte{0});
  }

  // Takes the columns of the tokens that attention sees. Sequences may have evicted different ones.
  void stage_bias(const Buffers& buffers) const {
    const int64_t rows = layout_.bias[1] * layout_.tokens;
    for (int64_t row = 0; row < layout_.batch * rows; ++row) {
      const CachedSequence sequence = layout_.sequence(buffers, row / rows);
      const float* from =
          layout_.operand<float>(buffers, kBias) + row % (layout_.bias[0] * rows) * layout_.bias[3];
      std::copy(from + sequence.first_past, from + sequence.total,
                at<float>(buffers, bias_) + row * key_rows_);
    }
  }

  void attend(const Bound& bound, const Buffers& buffers, void* output, Executor& executor) const {
    std::array<const void*, 7> inputs = {at<float>(buffers, queries_), seen(buffers, 0),
                                         seen(buffers, 1)};
    size_t count = 3;
    if (layout_.has(kBias)) {
      inputs[count++] =
          stages_bias_ ? at<float>(buffers, bias_) : layout_.operand<float>(buffers, kBias);
    }
    if (layout_.has(kSinks)) inputs[count++] = layout_.operand<float>(buffers, kSinks);
    inputs[count++] = at<int64_t>(buffers, lists_);
    inputs[count++] = at<int64_t>(buffers, lists_) + layout_.batch;
    bound.step.run({{inputs.data(), count}, {&output, 1}, buffers.workspace + reserved_}, executor);
  }

  void return_scores(const Buffers& buffers) const {
    const int64_t rows = spec_.heads * layout_.tokens;
    for (int64_t row = 0; row < layout_.batch * rows; ++row) {
      const CachedSequence sequence = layout_.sequence(buffers, row / rows);
      const int64_t next = sequence.start + row % layout_.tokens + 1;
      const int64_t end =
          std::min({spec_.is_causal ? next : key_rows_, sequence.total, layout_.total});
      const int64_t begin = spec_.window < 0 ? 0 : std::clamp<int64_t>(next - spec_.window, 0, end);
      const float* from = at<float>(buffers, scores_) + row * key_rows_;
      float* to = static_cast<float*>(buffers.outputs[3]) + row * layout_.total;
      std::fill_n(to, layout_.total, 0.0F);
      std::copy(from + begin, from + end, to + begin);
    }
  }

  GroupedQueryLayout layout_;
  GroupedQuerySpec spec_;
  CacheRows rows_;
  bool is_staged_;
  bool stages_bias_ = false;
  int64_t key_rows_;  // Of what attention reads.
  Bound attention_;
  Bound scoring_;
  // Offsets in the workspace, and their end.
  size_t queries_ = 0;
  size_t lists_ = 0;
  std::array<size_t, 2> staged_ = {};
  size_t bias_ = 0;
  size_t scores_ = 0;
  size_t reserved_ = 0;
};

}  // namespace

GroupedQueryStep grouped_query_step(const GroupedQuerySpec& spec, GroupedQueryOperands operands,
                                    int64_t total, std::span<const Shape> shapes,
                                    const kernels::Table& table) {
  const GroupedQueryLayout layout(spec, operands, total, shapes);
  const auto layer = std::make_shared<const GroupedQuery>(layout, table);
  const Shape present = {layout.batch, spec.key_heads, layout.present_rows,
                         CacheRows::stored_size(spec.cache, layout.size)};
  std::vector<Shape> further = {present, present};
  if (spec.extra != AttentionResult::values) {
    further.push_back({layout.batch, spec.heads, layout.tokens, total});
  }
  return {{.output_shape = {layout.batch, layout.tokens, spec.heads * layout.size},
           .kernel = "grouped-query " + layer->attention().kernel,
           .operations = layer->attention().operations,
           .workspace = layer->workspace(),
           .run = [layer](const Buffers& buffers,
                          Executor& executor) { layer->run(buffers, executor); },
           .checks_indices = true},
          std::move(further)};
}

}  // namespace lowbit::ops
