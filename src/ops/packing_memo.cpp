#include "ops/packing_memo.h"

#include "base/error.h"
#include "tensor/dtype.h"
#include "tensor/strided.h"
#include "tensor/watch.h"

namespace lowbit::ops {
namespace {

thread_local PackingMemo* current_memo = nullptr;

// A view of 4-bit elements may start in the middle of a byte, which its address does not tell.
bool starts_on_a_byte(Tensor view) {
  if (!is_sub_byte(view.dtype())) return true;
  for (int axis = 0; axis < view.rank(); ++axis) view = view.slice(axis, 0, 1);
  return view.is_contiguous();
}

}  // namespace

PackingMemo::PackingMemo() : outer_(std::exchange(current_memo, this)) {}

PackingMemo::~PackingMemo() { current_memo = outer_; }

void PackingMemo::add_constant(const Tensor& constant) {
  if (constant.size() > 0) constants_.emplace(address_range(constant).begin, constant);
}

bool PackingMemo::holds(const Tensor& view) const {
  if (view.size() == 0) return true;
  const uintptr_t first = TensorAccess::address_of(view);
  const auto next = constants_.upper_bound(first);
  return next != constants_.begin() && first < address_range(std::prev(next)->second).end &&
         starts_on_a_byte(view);
}

std::any PackingMemo::find_or_make(std::initializer_list<Tensor> sources, std::string_view recipe,
                                   const std::function<std::any()>& make) {
  PackingMemo* memo = current_memo;
  if (memo == nullptr) return make();
  std::string key;
  for (const Tensor& view : sources) {
    if (!memo->holds(view)) return make();
    key += text(TensorAccess::address_of(view), view.dtype(), view.shape(), view.strides());
  }
  key += text(":", recipe);
  if (const auto found = memo->results_.find(key); found != memo->results_.end()) {
    return found->second;
  }
  const std::any& result = memo->results_.emplace(std::move(key), make()).first->second;
  if (const auto* tensor = std::any_cast<Tensor>(&result)) memo->add_constant(*tensor);
  return result;
}

std::vector<Tensor> AsTensors<WeightBuffer>::split(const WeightBuffer& buffer) {
  if (buffer.data() == nullptr) return {};
  return {Tensor::wrap(const_cast<std::byte*>(buffer.data()), DType::u8,
                       {static_cast<int64_t>(buffer.size())}, {}, [buffer](void* /*data*/) {})};
}

WeightBuffer AsTensors<WeightBuffer>::join(std::span<const Tensor> parts) {
  if (parts.empty()) return {};
  return {bytes_of(parts[0]), std::make_shared<Tensor>(parts[0])};
}

Tensor tensor_of_bytes(std::span<const std::byte> bytes) {
  return Tensor::wrap(const_cast<std::byte*>(bytes.data()), DType::u8, {std::ssize(bytes)}).clone();
}

}  // namespace lowbit::ops
