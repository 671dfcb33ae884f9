// The output is written row by row, where a row is the last remapped axis together with all the
// axes after it. A row is cut into runs, each of which is one copy or one fill.
#include "ops/copy/remap.h"

#include "base/memory_account.h"
#include "base/parallel.h"

namespace lowbit::ops {
namespace {

/// For each index of an axis, the byte offset of its source, or `kFilled`.
using Offsets = std::vector<int64_t>;

struct Run {
  int64_t from;
  size_t bytes;
};

std::vector<Run> runs_of(const Offsets& offsets, size_t item_bytes) {
  std::vector<Run> runs;
  int64_t next = 0;
  for (const int64_t from : offsets) {
    if (runs.empty() || from != next) runs.push_back({from, 0});
    runs.back().bytes += item_bytes;
    next = from == kFilled ? kFilled : from + static_cast<int64_t>(item_bytes);
  }
  return runs;
}

struct Remap {
  std::vector<Offsets> outer;
  std::vector<Run> runs;
  size_t rows;
  size_t row_bytes;
  Fill fill;

  int64_t source_of(size_t row) const {
    int64_t from = 0;
    for (size_t axis = outer.size(); axis-- > 0; row /= outer[axis].size()) {
      const int64_t offset = outer[axis][row % outer[axis].size()];
      if (offset == kFilled) return kFilled;
      from += offset;
    }
    return from;
  }

  void copy_row(std::byte* to, const std::byte* from) const {
    for (const Run run : runs) {
      run.from == kFilled ? fill(to, run.bytes) : copy_item(to, from + run.from, run.bytes);
      to += run.bytes;
    }
  }

  void operator()(const Buffers& buffers, Executor& executor) const {
    parallel_ranges(executor, rows, kGrainBytes / row_bytes, [&](size_t begin, size_t end, int) {
      int64_t previous = kFilled;
      for (size_t row = begin; row < end; ++row) {
        std::byte* to = output_bytes(buffers) + row * row_bytes;
        const int64_t from = source_of(row);
        if (from == kFilled) {
          fill(to, row_bytes);
        } else if (from == previous) {
          std::memcpy(to, to - row_bytes, row_bytes);
        } else {
          copy_row(to, input_bytes(buffers) + from);
        }
        previous = from;
      }
    });
  }
};

}  // namespace

Step remap_step(DType type, const Shape& input, const Shape& output, const SourceIndex& source,
                Fill fill) {
  Step step{.output_shape = output, .kernel = "remap", .run = [](const Buffers&, Executor&) {}};
  if (bytes_from(type, output, 0) == 0) return step;
  Remap remap{.fill = fill};
  size_t changed = 0;
  for (size_t axis = 0; axis < output.size(); ++axis) {
    const auto stride = static_cast<int64_t>(bytes_from(type, input, axis + 1));
    Offsets& offsets = remap.outer.emplace_back();
    check_memory(static_cast<size_t>(output[axis]), sizeof(int64_t) + sizeof(Run));
    offsets.reserve(static_cast<size_t>(output[axis]));
    for (int64_t index = 0; index < output[axis]; ++index) {
      const int64_t from = source(axis, index);
      offsets.push_back(from == kFilled ? kFilled : from * stride);
      if (from != index || input[axis] != output[axis]) changed = axis;
    }
  }
  remap.rows = count_of(output, 0, changed);
  remap.row_bytes = bytes_from(type, output, changed);
  remap.runs = output.empty()
                   ? std::vector<Run>{{0, remap.row_bytes}}
                   : runs_of(remap.outer[changed], bytes_from(type, output, changed + 1));
  remap.outer.resize(changed);
  step.run = std::move(remap);
  return step;
}

}  // namespace lowbit::ops
