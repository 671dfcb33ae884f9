// Simulates the run with a best-fit allocator. Placing the largest buffers first would pack a
// little tighter, but takes quadratic time, and this runs whenever an input's shape changes.
#include "runtime/arena_layout.h"

#include <algorithm>
#include <functional>
#include <queue>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace lowbit::runtime {
namespace {

class BestFit {
 public:
  size_t end() const { return end_; }

  size_t allocate(size_t size) {
    auto fit = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->size >= size && (fit == gaps_.end() || gap->size < fit->size)) fit = gap;
    }
    if (fit == gaps_.end()) return grow(size);
    const size_t offset = fit->offset;
    *fit = {offset + size, fit->size - size};
    if (fit->size == 0) gaps_.erase(fit);
    return offset;
  }

  void release(size_t offset, size_t size) {
    auto next = std::ranges::lower_bound(gaps_, offset, {}, &Gap::offset);
    if (next != gaps_.end() && next->offset == offset + size) {
      size += next->size;
      next = gaps_.erase(next);
    }
    if (next != gaps_.begin() && std::prev(next)->end() == offset) {
      std::prev(next)->size += size;
    } else {
      gaps_.insert(next, {offset, size});
    }
    if (gaps_.size() > kMostGaps) gaps_.erase(std::ranges::min_element(gaps_, {}, &Gap::size));
  }

 private:
  // The most free gaps that are tracked; beyond that the smallest is forgotten. Real models have
  // only a few, and the limit keeps the search short for any graph.
  static constexpr size_t kMostGaps = 128;

  struct Gap {
    size_t offset;
    size_t size;

    size_t end() const { return offset + size; }
  };

  size_t grow(size_t size) {
    size_t offset = end_;
    if (!gaps_.empty() && gaps_.back().end() == end_) {
      offset = gaps_.back().offset;
      gaps_.pop_back();
    }
    end_ = checked_add(offset, size);
    return offset;
  }

  std::vector<Gap> gaps_;  // In the order of their offsets.
  size_t end_ = 0;
};

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> buffers) {
  using Death = std::pair<size_t, size_t>;  // The last step, and the buffer.
  std::priority_queue<Death, std::vector<Death>, std::greater<>> alive;
  const auto padded = [&](size_t buffer) { return round_up(buffers[buffer].size, kAlignment); };
  BestFit memory;
  ArenaLayout layout{std::vector<size_t>(buffers.size())};
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].size == 0) continue;
    for (; !alive.empty() && alive.top().first < buffers[i].first; alive.pop()) {
      memory.release(layout.offsets[alive.top().second], padded(alive.top().second));
    }
    layout.offsets[i] = memory.allocate(padded(i));
    alive.emplace(buffers[i].last, i);
  }
  layout.size = memory.end();
  return layout;
}

}  // namespace lowbit::runtime
