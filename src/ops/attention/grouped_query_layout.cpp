#include "ops/attention/grouped_query_layout.h"

#include <algorithm>

#include "ops/attention/cache_rows.h"
#include "tensor/shape.h"

namespace lowbit::ops {

GroupedQueryLayout::GroupedQueryLayout(const GroupedQuerySpec& options,
                                       GroupedQueryOperands operands, int64_t most_tokens,
                                       std::span<const Shape> shapes)
    : spec(options), total(most_tokens), operands_(operands) {
  read_heads(shapes);
  read_cache(shapes);
  read_options(shapes);
}

void GroupedQueryLayout::read_heads(std::span<const Shape> shapes) {
  const Shape& queries = shapes[0];
  const int64_t heads =
      has(Input::kKeys) ? spec.heads : checked_add(spec.heads, checked_mul(spec.key_heads, 2));
  require(queries.size() == 3 && queries[2] > 0 && queries[2] % heads == 0,
          "the queries have shape ", queries, ", but need [batch, tokens, channels] with ", heads,
          " equal heads");
  batch = queries[0];
  tokens = queries[1];
  size = queries[2] / heads;
  if (!has(Input::kKeys)) return;
  const Shape& keys = shapes[place(Input::kKeys)];
  const Shape& values = shapes[place(Input::kValues)];
  appends = keys.size() != 3 || keys[1] != 0;
  const Shape expected = {batch, appends ? tokens : 0, spec.key_heads * size};
  require(keys == expected && values == expected, "the keys and values have shapes ", keys, " and ",
          values, ", but need ", expected);
}

void GroupedQueryLayout::read_cache(std::span<const Shape> shapes) {
  if (has(Input::kPastKeys)) {
    const Shape& keys = shapes[place(Input::kPastKeys)];
    const Shape& values = shapes[place(Input::kPastValues)];
    past_rows = keys.size() == 4 ? keys[2] : 0;
    const Shape expected = {batch, spec.key_heads, past_rows,
                            CacheRows::stored_size(spec.cache, size)};
    require(keys == expected && values == expected, "the past keys and values have shapes ", keys,
            " and ", values, ", but need ", expected);
  }
  require(total >= (spec.evicts ? 0 : tokens), "the total sequence length is ", total,
          ", but there are ", tokens, " new tokens");
  require(!spec.evicts || past_rows >= spec.window, "a cache of ", past_rows,
          " rows cannot hold a window of ", spec.window);
  present_rows = spec.evicts ? past_rows : std::max(past_rows, total);
  for (const Input input : {Input::kKeyScales, Input::kValueScales}) {
    const int64_t count = has(input) ? element_count(shapes[place(input)]) : 1;
    require(count == 1 || count == spec.key_heads * size, "the cache has ", count,
            " scales, but needs 1 or ", spec.key_heads * size);
    scales_channels[input - Input::kKeyScales] = count > 1;
  }
}

void GroupedQueryLayout::read_options(std::span<const Shape> shapes) {
  for (const Input input : {Input::kLastPlaces, Input::kNewCounts}) {
    const int64_t count = has(input) ? element_count(shapes[place(input)]) : batch;
    require(count == batch, "there are ", count, " sequence lengths for a batch of ", batch);
  }
  if (has(Input::kCosines)) {
    const Shape& cosines = shapes[place(Input::kCosines)];
    const Shape& sines = shapes[place(Input::kSines)];
    require(cosines.size() == 2 && sines == cosines && cosines[0] > 0 && cosines[1] <= size / 2,
            "the cosines and sines have shapes ", cosines, " and ", sines,
            ", but need [positions, at most ", size / 2, "]");
    angle_rows = cosines[0];
    pairs = cosines[1];
  }
  if (has(Input::kPositions)) {
    const Shape& positions = shapes[place(Input::kPositions)];
    require(positions == Shape{batch, tokens}, "the positions have shape ", positions,
            ", but need ", Shape{batch, tokens});
  }
  const int64_t sinks =
      has(Input::kSinks) ? element_count(shapes[place(Input::kSinks)]) : spec.heads;
  require(sinks == spec.heads, "there are ", sinks, " sinks for ", spec.heads, " heads");
  if (!has(Input::kBias)) return;
  bias = shapes[place(Input::kBias)];
  require(bias.size() == 4 && (bias[0] == 1 || bias[0] == batch) &&
              (bias[1] == 1 || bias[1] == spec.heads) && bias[2] == tokens,
          "the bias has shape ", bias, ", but the scores have ",
          Shape{batch, spec.heads, tokens, total});
}

// How many of the first `count` tokens the cache still holds.
int64_t GroupedQueryLayout::resident(int64_t count) const {
  if (!spec.evicts || count <= past_rows) return count;
  return count - round_up(count - past_rows, past_rows - spec.window + 1);
}

CachedSequence GroupedQueryLayout::sequence(const Buffers& buffers, int64_t item) const {
  const int64_t count = int64_t{operand<int32_t>(buffers, Input::kLastPlaces)[item]} + 1;
  const auto* new_counts = operand<int32_t>(buffers, Input::kNewCounts);
  const int64_t added = new_counts ? new_counts[item] : std::min(tokens, count);
  const int64_t stored = appends ? count - added : count;
  // The padding of a first prompt is stored too, after the rows in use.
  const int64_t appended = !appends ? 0 : (new_counts || spec.evicts ? added : tokens);
  return {
      count, count - added, stored, appended, stored - resident(stored), count - resident(count)};
}

int64_t GroupedQueryLayout::position(const Buffers& buffers, int64_t item, int64_t start,
                                     int64_t token) const {
  const auto* positions = operand<int64_t>(buffers, Input::kPositions);
  if (positions == nullptr) return start + token;
  if (tokens != total || has(Input::kNewCounts)) return positions[item * tokens + token];
  return std::min(positions[0], angle_rows) + token;
}

void GroupedQueryLayout::check_sequence(const Buffers& buffers, int64_t item) const {
  const auto [count, start, stored, appended, first_past, first_present] = sequence(buffers, item);
  const int64_t room = spec.evicts ? std::max(total, past_rows) : present_rows;
  require(count >= 0 && count <= room, "a sequence has ", count,
          " tokens, but the total sequence length is ", total);
  require(start >= 0 && start <= count && count - start <= tokens, "a sequence of ", count,
          " tokens cannot have ", count - start, " new ones, in ", tokens, " rows");
  require(stored - first_past <= past_rows, "a sequence has ", stored,
          " past tokens, but the cache has ", past_rows, " rows");
  require(bias.empty() || count <= bias[3], "a sequence has ", count,
          " tokens, but the bias has shape ", bias);
  for (int64_t token = 0; has(Input::kCosines) && token < count - start; ++token) {
    const int64_t row = position(buffers, item, start, token);
    require(row >= 0 && row < angle_rows, "a token has position ", row,
            ", but the cosines and sines cover ", angle_rows);
  }
}

}  // namespace lowbit::ops
