// Plays the steps through with a best-fit allocator. Placing the largest buffers first packs a
// little tighter, but is quadratic, and this runs whenever an input's shape changes.
#include "runtime/arena_layout.h"

#include <functional>
#include <map>
#include <queue>
#include <set>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace lowbit::runtime {
namespace {

class BestFit {
 public:
  size_t end() const { return end_; }

  size_t allocate(size_t size) {
    const auto fit = by_size_.lower_bound({size, 0});
    if (fit == by_size_.end()) {
      const size_t offset = end_ - take_gap_before(end_);
      end_ = checked_add(offset, size);
      return offset;
    }
    const auto [gap, offset] = *fit;
    take_gap_at(offset);
    if (gap > size) add_gap(offset + size, gap - size);
    return offset;
  }

  void release(size_t offset, size_t size) {
    const size_t before = take_gap_before(offset);
    add_gap(offset - before, before + size + take_gap_at(offset + size));
  }

 private:
  void add_gap(size_t offset, size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  // Both return the size of the gap that they remove, or 0 if there is none.
  size_t take_gap_at(size_t offset) {
    const auto gap = by_offset_.extract(offset);
    if (gap.empty()) return 0;
    by_size_.erase({gap.mapped(), offset});
    return gap.mapped();
  }

  size_t take_gap_before(size_t offset) {
    const auto next = by_offset_.lower_bound(offset);
    if (next == by_offset_.begin()) return 0;
    const auto [start, size] = *std::prev(next);
    return start + size == offset ? take_gap_at(start) : 0;
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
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
