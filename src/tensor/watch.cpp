#include "tensor/watch.h"

#include <utility>

namespace lowbit {

void Tensor::note_read() const noexcept {
  // A tensor that was moved from has no data, and its watch may be gone. Threads that run a model
  // only load the flag, and so do not contend for it.
  if (data_ && !watch_->is_read.load(std::memory_order_relaxed)) watch_->is_read = true;
}

Tensor TensorAccess::watched(const std::shared_ptr<TensorWatch>& watch, const void* data,
                             DType type, Shape shape) {
  Tensor tensor = Tensor::wrap(const_cast<void*>(data), type, std::move(shape));
  tensor.data_ = {watch, const_cast<void*>(data)};
  tensor.watch_ = watch.get();
  return tensor;
}

Tensor TensorAccess::view_as(const Tensor& tensor, DType type, Shape shape, Strides strides) {
  Tensor view = Tensor::wrap(tensor.data_.get(), type, std::move(shape), std::move(strides));
  view.data_ = tensor.data_;
  view.watch_ = tensor.watch_;
  return view;
}

}  // namespace lowbit
