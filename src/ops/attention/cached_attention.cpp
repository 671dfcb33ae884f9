// The work is cut into units: some neighbouring tokens of one sequence, with all the queries that
// share one head of keys, so that a page is read once for all of them. If there are enough units,
// each is a task. Otherwise, as when one token is generated, each page of a unit is a task, and the
// calling thread merges their results in the same order.
#include "ops/attention/cached_attention.h"

#include <algorithm>

#include "base/parallel.h"
#include "ops/attention/cache.h"

namespace lowbit::ops {
namespace {

using kernels::kPageTokens;

constexpr size_t kUnitQueries = 48;
// With fewer units than this for each thread, their pages are shared out.
constexpr size_t kUnitsPerThread = 4;
constexpr size_t kPageResultBytes = size_t{128} << 10;

struct AttentionUnit {
  const Cache* cache;
  size_t head;
  size_t first_row;
  size_t first_position;
  size_t tokens;
  size_t first_page;
  size_t end_page;
  bool appends;  // No other unit reads its new keys, so it stores them itself.
};

// Each thread's part of the workspace has its queries, what they see, and then slots for results.
struct CachedPlan {
  CachedAttentionSpec spec;
  size_t group;
  size_t unit_tokens;
  size_t visible_offset;
  size_t slots_offset;
  size_t slot_bytes;
  size_t page_slots;  // After the one for merged results.
  WorkspaceLayout workspace;
};

class CachedRun {
 public:
  CachedRun(const CachedPlan& plan, const kernels::CachedAttentionKernels& kernels,
            const Buffers& buffers)
      : plan_(plan),
        spec_(plan.spec),
        kernels_(kernels),
        buffers_(buffers),
        batch_(*static_cast<const CacheBatch*>(buffers.inputs[3])),
        layout_(batch_[0].cache->layout().head(spec_.layer)),
        typed_(batch_[0].cache->layout().type() == DType::s8 ? kernels.s8 : kernels.f16),
        units_(list_units()) {}

  void operator()(Executor& executor) const {
    if (!std::ranges::all_of(units_, &AttentionUnit::appends)) {
      parallel_for(executor, units_.size(), [&](size_t index, int) {
        const AttentionUnit& unit = units_[index];
        for (size_t page = unit.first_position / kPageTokens; page < unit.end_page; ++page) {
          if (!unit.appends) append(unit, page);
        }
      });
    }
    const auto threads = static_cast<size_t>(executor.threads());
    const auto has_pages = [](const AttentionUnit& unit) {
      return unit.end_page - unit.first_page > 1;
    };
    if (threads > 1 && units_.size() < kUnitsPerThread * threads &&
        std::ranges::any_of(units_, has_pages)) {
      return share_pages(executor, threads);
    }
    parallel_for(executor, units_.size(), [&](size_t index, int thread) {
      const AttentionUnit& unit = units_[index];
      float* merged = slot(thread, 0);
      float* later = slot(thread, 1);
      load_queries(unit, thread);
      for (size_t page = unit.first_page; page < unit.end_page; ++page) {
        attend(index, page, thread, page == unit.first_page ? merged : later);
        if (page > unit.first_page) kernels_.merge(layout_, later, queries_of(unit), merged);
      }
      finish(unit, merged);
    });
  }

 private:
  std::span<const AttentionUnit> list_units() const {
    auto* const units = reinterpret_cast<AttentionUnit*>(buffers_.workspace);
    size_t count = 0;
    size_t first_row = 0;
    for (const CachedRows& rows : batch_) {
      for (size_t head = 0; head < spec_.key_heads; ++head) {
        for (size_t done = 0; done < rows.count; done += plan_.unit_tokens) {
          const size_t position = rows.first_position + done;
          const size_t tokens = std::min(plan_.unit_tokens, rows.count - done);
          units[count++] = {.cache = rows.cache,
                            .head = head,
                            .first_row = first_row + done,
                            .first_position = position,
                            .tokens = tokens,
                            .first_page = first_seen(position) / kPageTokens,
                            .end_page = ceil_div(position + tokens, kPageTokens),
                            .appends = tokens == rows.count};
        }
      }
      first_row += rows.count;
    }
    return {units, count};
  }

  size_t first_seen(size_t position) const {
    return spec_.window == 0 || position < spec_.window ? 0 : position + 1 - spec_.window;
  }
  size_t queries_of(const AttentionUnit& unit) const { return unit.tokens * plan_.group; }
  // Where a token's queries for this unit are in the input, and their results in the output.
  size_t place_of(const AttentionUnit& unit, size_t token) const {
    return ((unit.first_row + token) * spec_.heads + unit.head * plan_.group) * spec_.head_size;
  }
  std::byte* scratch(size_t thread) const {
    return plan_.workspace.thread_part(buffers_.workspace, static_cast<int>(thread));
  }
  float* slot(size_t thread, size_t number) const {
    return reinterpret_cast<float*>(scratch(thread) + plan_.slots_offset +
                                    number * plan_.slot_bytes);
  }
  std::byte* page_of(const AttentionUnit& unit, size_t page) const {
    return unit.cache->page(spec_.layer, unit.head, page);
  }

  void append(const AttentionUnit& unit, size_t page) const {
    const size_t end = std::min(unit.first_position + unit.tokens, (page + 1) * kPageTokens);
    for (size_t at = std::max(unit.first_position, page * kPageTokens); at < end; ++at) {
      const size_t row = unit.first_row + at - unit.first_position;
      const size_t place = (row * spec_.key_heads + unit.head) * spec_.head_size;
      typed_.append(layout_, static_cast<const float*>(buffers_.inputs[1]) + place,
                    static_cast<const float*>(buffers_.inputs[2]) + place, at % kPageTokens,
                    page_of(unit, page));
    }
  }

  void load_queries(const AttentionUnit& unit, size_t thread) const {
    auto* to = reinterpret_cast<float*>(scratch(thread));
    const size_t count = plan_.group * spec_.head_size;
    for (size_t token = 0; token < unit.tokens; ++token, to += count) {
      kernels_.scale(static_cast<const float*>(buffers_.inputs[0]) + place_of(unit, token), count,
                     spec_.scale, to);
    }
  }

  void attend(size_t index, size_t page, size_t thread, float* results) const {
    const AttentionUnit& unit = units_[index];
    if (unit.appends) append(unit, page);
    auto* visible = reinterpret_cast<kernels::Visible*>(scratch(thread) + plan_.visible_offset);
    const auto in_page = [first = page * kPageTokens](size_t position) {
      return static_cast<uint32_t>(std::clamp(position, first, first + kPageTokens) - first);
    };
    for (size_t token = 0; token < unit.tokens; ++token) {
      const size_t position = unit.first_position + token;
      std::fill_n(visible + token * plan_.group, plan_.group,
                  kernels::Visible{in_page(first_seen(position)), in_page(position + 1)});
    }
    const AttentionUnit& next = units_[std::min(index + 1, units_.size() - 1)];
    typed_.attend(layout_, {.page = page_of(unit, page),
                            .upcoming = page + 1 < unit.end_page ? page_of(unit, page + 1)
                                                                 : page_of(next, next.first_page),
                            .queries = reinterpret_cast<const float*>(scratch(thread)),
                            .visible = visible,
                            .rows = queries_of(unit),
                            .softcap = spec_.softcap,
                            .results = results});
  }

  void finish(const AttentionUnit& unit, const float* result) const {
    for (size_t token = 0; token < unit.tokens; ++token) {
      float* output = static_cast<float*>(buffers_.outputs[0]) + place_of(unit, token);
      for (size_t head = 0; head < plan_.group; ++head) {
        const auto* tail =
            reinterpret_cast<const kernels::SoftmaxTail*>(result + layout_.padded_size);
        kernels_.scale(result, spec_.head_size, 1 / tail->total, output + head * spec_.head_size);
        result += layout_.padded_size + kernels::kValueGrain;
      }
    }
  }

  // The unit and the page that have this number, when the pages of all units are counted.
  std::pair<size_t, size_t> locate(size_t number) const {
    for (size_t index = 0;; ++index) {
      const size_t pages = units_[index].end_page - units_[index].first_page;
      if (number < pages) return {index, units_[index].first_page + number};
      number -= pages;
    }
  }

  // Goes in rounds of as many pages as there are slots.
  void share_pages(Executor& executor, size_t threads) const {
    size_t pages = 0;
    for (const AttentionUnit& unit : units_) pages += unit.end_page - unit.first_page;
    const auto result_of = [&](size_t task) {
      return slot(task / plan_.page_slots, 1 + task % plan_.page_slots);
    };
    for (size_t done = 0; done < pages; done += threads * plan_.page_slots) {
      const size_t tasks = std::min(pages - done, threads * plan_.page_slots);
      parallel_for(executor, tasks, [&](size_t task, int thread) {
        const auto [index, page] = locate(done + task);
        load_queries(units_[index], thread);
        attend(index, page, thread, result_of(task));
      });
      for (size_t task = 0; task < tasks; ++task) {
        const auto [index, page] = locate(done + task);
        const AttentionUnit& unit = units_[index];
        float* merged = slot(0, 0);
        if (page == unit.first_page) {
          std::copy_n(result_of(task), plan_.slot_bytes / sizeof(float), merged);
        } else {
          kernels_.merge(layout_, result_of(task), queries_of(unit), merged);
        }
        if (page + 1 == unit.end_page) finish(unit, merged);
      }
    }
  }

  const CachedPlan& plan_;
  const CachedAttentionSpec& spec_;
  const kernels::CachedAttentionKernels& kernels_;
  const Buffers& buffers_;
  CacheBatch batch_;
  const kernels::PageLayout& layout_;
  const kernels::CacheTypeKernels& typed_;
  std::span<const AttentionUnit> units_;
};

}  // namespace

void check_spec(const CachedAttentionSpec& spec) {
  require(spec.head_size > 0 && spec.key_heads > 0 && spec.heads > 0 &&
              spec.heads % spec.key_heads == 0,
          spec.heads, " heads of size ", spec.head_size, " cannot share ", spec.key_heads,
          " heads of keys");
}

Step cached_attention_step(const CachedAttentionSpec& spec, std::span<const Shape> inputs,
                           const kernels::Table& table) {
  const int64_t rows = inputs[0].size() == 3 ? inputs[0][1] : 0;
  for (size_t i = 0; i < 3; ++i) {
    const size_t width = checked_mul(i == 0 ? spec.heads : spec.key_heads, spec.head_size);
    const Shape expected = {1, rows, static_cast<int64_t>(width)};
    require(inputs[i] == expected, "input ", i, " has shape ", inputs[i], ", but needs ", expected);
  }
  CachedPlan plan = {.spec = spec, .group = spec.heads / spec.key_heads};
  plan.unit_tokens = even_part(static_cast<size_t>(rows), kUnitQueries / plan.group);
  const size_t queries = plan.unit_tokens * plan.group;
  plan.visible_offset = queries * spec.head_size * sizeof(float);
  plan.slots_offset =
      round_up(plan.visible_offset + queries * sizeof(kernels::Visible), kAlignment);
  plan.slot_bytes = queries * sizeof(float) *
                    (round_up(spec.head_size, kernels::kValueGrain) + kernels::kValueGrain);
  plan.page_slots = std::max(kPageResultBytes / plan.slot_bytes, kUnitsPerThread);
  plan.workspace = {static_cast<size_t>(rows) * spec.key_heads * sizeof(AttentionUnit),
                    plan.slots_offset + (1 + plan.page_slots) * plan.slot_bytes};
  return {.output_shape = inputs[0],
          .kernel = text("cached-attention/", table.isa),
          .workspace = plan.workspace,
          .run = [plan, &table](const Buffers& buffers, Executor& executor) {
            CachedRun(plan, table.cached_attention, buffers)(executor);
          }};
}

}  // namespace lowbit::ops
