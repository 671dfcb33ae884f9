// Turns the reduced and the kept axes into the tables that the kernels read. Inner loops are
// written out as lists of offsets: "terms" are the packets that one block adds up, and "items" are
// the blocks of one kernel call. The outer loops remain loops around those calls.
#include "ops/reduce/reduction_plan.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

using kernels::kReductionPacket;
using kernels::ReductionItem;
using Axes = std::vector<CopyAxis>;

// These three fix the order of every sum. With at most 40 terms in a chain, 6 levels of pairs and
// the last rounding, a sum of positive values is within 46 x 2^-24 of the true one.
constexpr int64_t kBlockTerms = 40;
constexpr int64_t kLongRow = 512;
constexpr int64_t kLongRowBlock = 2048;
static_assert(kLongRowBlock + kLongRow <= kBlockTerms * kernels::kLongRowPacket);

/// The items of one kernel call: enough to hide its cost, and quick to list.
constexpr int64_t kCallItems = 128;
constexpr int64_t kCallLongRows = 32;

struct MergedAxes {
  Axes kept;
  Axes reduced;
  bool last_is_reduced = false;
};

/// Joins neighbouring axes of one kind. Neither list is empty.
MergedAxes merge_neighbours(const Shape& shape, const std::vector<bool>& reduced) {
  MergedAxes axes = {.kept = {{1, 1, 1}}, .reduced = {{1, 1, 0}}};
  int64_t stride = element_count(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (reduced[axis] && shape[axis] == 1) continue;
    stride /= shape[axis];
    Axes& list = reduced[axis] ? axes.reduced : axes.kept;
    if (reduced[axis] != axes.last_is_reduced) list.push_back({1, 0, 0});
    list.back() = {list.back().size * shape[axis], stride, 0};
    axes.last_is_reduced = reduced[axis];
  }
  return axes;
}

/// Lays the results of `axes` out row-major, `stride` apart, and returns their extent.
int64_t number_results(Axes& axes, int64_t stride) {
  for (size_t axis = axes.size(); axis-- > 0; stride *= axes[axis].size) axes[axis].to = stride;
  return stride;
}

/// Nested loops in two parts: outer ones that stay loops, and inner ones short enough to be listed.
/// The axis between them is cut into chunks, of which the last may be shorter.
struct Cut {
  Axes outer;  ///< Ends with the loop over the chunks.
  Axes inner;  ///< Starts with the loop within a chunk.
  int64_t last_chunk = 0;
};

Cut cut_loops(const Axes& axes, int64_t limit) {
  auto middle = axes.end() - 1;
  for (; middle != axes.begin() && middle->size <= limit; --middle) limit /= middle->size;
  const int64_t chunks = ceil_div(middle->size, limit);
  const int64_t chunk = ceil_div(middle->size, chunks);
  Cut cut = {{axes.begin(), middle}, {middle, axes.end()}, middle->size - (chunks - 1) * chunk};
  cut.outer.push_back({chunks, middle->from * chunk, middle->to * chunk});
  cut.inner.front().size = chunk;
  return cut;
}

/// Cuts the last axis into blocks of one length, and joins a short rest to the last of them.
Cut cut_long_rows(const Axes& axes) {
  const int64_t length = axes.back().size;
  const int64_t chunks = (length - kLongRow) / kLongRowBlock + 1;
  Cut cut = {axes, {{kLongRowBlock, 1, 0}}, length - (chunks - 1) * kLongRowBlock};
  cut.outer.back() = {chunks, kLongRowBlock, 0};
  return cut;
}

/// Chunks of a cut that are all alike.
struct Part {
  Axes outer;
  Axes inner;
  size_t last_width;  ///< The lanes of the innermost loop's last packet.
  int64_t input_offset = 0;
  int64_t output_offset = 0;
};

/// One part, or two if the last chunk differs from the others.
std::vector<Part> parts_of(Cut cut, size_t last_width) {
  const size_t width = cut.inner.size() == 1 ? kReductionPacket : last_width;
  if (cut.last_chunk == cut.inner.front().size && width == last_width) {
    return {{cut.outer, cut.inner, width}};
  }
  std::vector<Part> parts;
  --cut.outer.back().size;
  const CopyAxis others = cut.outer.back();
  if (others.size > 0) parts.push_back({cut.outer, cut.inner, width});
  cut.outer.pop_back();
  cut.inner.front().size = cut.last_chunk;
  parts.push_back({std::move(cut.outer), std::move(cut.inner), last_width,
                   others.size * others.from, others.size * others.to});
  return parts;
}

int64_t count_positions(const Axes& loops) {
  int64_t count = 1;
  for (const CopyAxis& loop : loops) count *= loop.size;
  return count;
}

/// Every position of the inner loops.
std::vector<ReductionItem> list_positions(const Part& part) {
  const auto count = static_cast<size_t>(count_positions(part.inner));
  std::vector<ReductionItem> list;
  list.reserve(count + kernels::kReductionTile);
  list.resize(count, {.width = kReductionPacket});
  size_t filled = 1;
  for (auto axis = part.inner.rbegin(); axis != part.inner.rend(); ++axis) {
    const size_t end = filled * static_cast<size_t>(axis->size);
    for (size_t i = filled; i < end; ++i) {
      const ReductionItem& earlier = list[i - filled];
      list[i] = {earlier.input + static_cast<size_t>(axis->from),
                 earlier.output + static_cast<size_t>(axis->to), earlier.width};
    }
    if (axis == part.inner.rbegin()) list[end - 1].width = part.last_width;
    filled = end;
  }
  return list;
}

/// The loops over all blocks and results, in the order of memory. A loop over the results' packets
/// stays the innermost.
Axes item_loops(const Axes& blocks, const Axes& kept, bool combines_lanes) {
  Axes loops = blocks;
  loops.insert(loops.end(), kept.begin(), combines_lanes ? kept.end() : kept.end() - 1);
  std::erase_if(loops, [](const CopyAxis& axis) { return axis.size == 1; });
  std::sort(loops.begin(), loops.end(), [](CopyAxis a, CopyAxis b) { return a.from > b.from; });
  loops.push_back(combines_lanes ? CopyAxis{1, 0, 0} : kept.back());
  return loops;
}

/// Whether prefetched packets would evict each other. That happens when rows are a multiple of 4 KB
/// apart, since such addresses share one set of the L1 cache.
bool crowds_the_cache(const std::vector<size_t>& terms) {
  constexpr size_t kWayFloats = 1024;
  constexpr ptrdiff_t kSpareWays = 3;
  return std::count_if(terms.begin(), terms.end(),
                       [](size_t term) { return term % kWayFloats == 0; }) > kSpareWays;
}

/// Each item prefetches for its counterpart in the next tile. It asks for the packet's last
/// element, because the first tends to share a cache line with the packet before.
void plan_prefetches(ReductionJob& job) {
  const size_t distance = crowds_the_cache(job.terms) ? 0 : kernels::kReductionTile;
  for (size_t i = 0; i < job.items.size(); ++i) {
    job.items[i].ahead =
        job.items[std::min(i + distance, job.items.size() - 1)].input + kReductionPacket - 1;
  }
}

void plan_tiles(const Part& blocks, ReductionJob& job) {
  while (job.items.size() % kernels::kReductionTile != 0) job.items.push_back(job.items.back());
  const std::vector<ReductionItem> terms = list_positions(blocks);
  job.terms.reserve(terms.size());
  for (const bool whole : {true, false}) {
    for (const ReductionItem& term : terms) {
      if ((term.width == kReductionPacket) == whole) job.terms.push_back(term.input);
    }
    if (whole) job.whole_terms = job.terms.size();
  }
  job.reach = terms.back().input + kReductionPacket;
  job.item_size = terms.size() * kReductionPacket;
  plan_prefetches(job);
}

void add_jobs(const Part& blocks, const Axes& kept, ReductionPlan& plan) {
  const bool combines_lanes = plan.walk != ReductionWalk::columns;
  const bool long_rows = plan.walk == ReductionWalk::long_rows;
  Cut cut = cut_loops(item_loops(blocks.outer, kept, combines_lanes),
                      long_rows ? kCallLongRows : kCallItems);
  for (const Part& items :
       parts_of(std::move(cut), combines_lanes ? kReductionPacket : plan.short_width)) {
    ReductionJob job = {.loops = items.outer,
                        .calls = count_positions(items.outer),
                        .input_offset = blocks.input_offset + items.input_offset,
                        .output_offset = blocks.output_offset + items.output_offset,
                        .items = list_positions(items)};
    if (long_rows) {
      job.item_size = static_cast<size_t>(blocks.inner[0].size);
    } else {
      plan_tiles(blocks, job);
    }
    plan.jobs.push_back(std::move(job));
  }
}

/// Makes `axis` count packets, and returns the lanes of the last.
size_t count_packets(CopyAxis& axis) {
  constexpr auto kPacket = static_cast<int64_t>(kReductionPacket);
  const auto last_width = static_cast<size_t>((axis.size - 1) % kPacket + 1);
  axis = {ceil_div(axis.size, kPacket), kPacket, axis.to * kPacket};
  return last_width;
}

}  // namespace

ReductionPlan plan_reduction(const Shape& shape, const std::vector<bool>& reduced) {
  ReductionPlan plan = {.inputs = static_cast<size_t>(element_count(shape)), .outputs = 1};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!reduced[axis]) plan.outputs = checked_mul(plan.outputs, static_cast<size_t>(shape[axis]));
  }
  if (plan.inputs == 0) return plan;

  MergedAxes axes = merge_neighbours(shape, reduced);
  const int64_t outputs = number_results(axes.kept, 1);
  Cut terms;
  size_t term_width = kReductionPacket;
  if (!axes.last_is_reduced) {
    plan.short_width = count_packets(axes.kept.back());
    terms = cut_loops(axes.reduced, kBlockTerms);
  } else if (axes.reduced.back().size < kLongRow) {
    plan.walk = ReductionWalk::rows;
    plan.short_width = term_width = count_packets(axes.reduced.back());
    terms = cut_loops(axes.reduced, kBlockTerms);
  } else {
    plan.walk = ReductionWalk::long_rows;
    terms = cut_long_rows(axes.reduced);
  }
  plan.blocks = static_cast<size_t>(number_results(terms.outer, outputs) / outputs);
  for (const Part& blocks : parts_of(std::move(terms), term_width))
    add_jobs(blocks, axes.kept, plan);
  return plan;
}

}  // namespace lowbit::ops
