// The members of Tensor for sequences and empty optionals.
#include <atomic>
#include <utility>

#include "base/error.h"
#include "base/memory_account.h"
#include "lowbit/tensor.h"
#include "tensor/dtype.h"

namespace lowbit {
namespace {

void check_item(const Tensor& item, DType type, size_t index) {
  require(!item.is_sequence() && !item.is_none(), "item ", index, " of a sequence is no tensor");
  require(item.dtype() == type, "item ", index, " of a sequence of ", type, " has type ",
          item.dtype());
}

}  // namespace

// Each sequence that shares a list sees a prefix of it. The list never moves, and only the sequence
// that sees all of it may claim the next free place.
struct Tensor::Items {
  explicit Items(std::vector<Tensor> items)
      : list(std::move(items)), room(list.size()), claimed(list.size()) {}

  std::vector<Tensor> list;
  size_t room;
  std::atomic<size_t> claimed;
};

Tensor Tensor::sequence(DType type, std::vector<Tensor> items) {
  for (size_t i = 0; i < items.size(); ++i) check_item(items[i], type, i);
  Tensor result;
  result.dtype_ = type;
  result.item_count_ = items.size();
  result.items_ = std::make_shared<Items>(std::move(items));
  return result;
}

Tensor Tensor::none(DType type) {
  Tensor result;
  result.dtype_ = type;
  result.is_none_ = true;
  return result;
}

std::span<const Tensor> Tensor::items() const noexcept {
  return {items_ ? items_->list.data() : nullptr, item_count_};
}

Tensor Tensor::appended(Tensor item) const {
  require(is_sequence(), "only a sequence can be appended to");
  check_item(item, dtype_, item_count_);
  Tensor longer = *this;
  ++longer.item_count_;
  size_t seen = item_count_;
  if (seen == items_->room || !items_->claimed.compare_exchange_strong(seen, seen + 1)) {
    const size_t room = 2 * longer.item_count_;
    check_memory(room, sizeof(Tensor));
    std::vector<Tensor> list;
    list.reserve(room);
    list.assign(items().begin(), items().end());
    longer.items_ = std::make_shared<Items>(std::move(list));
    longer.items_->room = room;
    longer.items_->claimed = longer.item_count_;
  }
  longer.items_->list.push_back(std::move(item));
  return longer;
}

}  // namespace lowbit
