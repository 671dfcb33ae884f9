// Making tensors and views of them.
#include "lowbit/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "tensor/dtype.h"
#include "tensor/quant_params.h"
#include "tensor/shape.h"

namespace lowbit {
namespace {

// A shared_ptr with a deleter of its own would call it if making the pointer failed.
class Owner {
 public:
  Owner(void* data, Tensor::Deleter deleter) : data_(data), deleter_(std::move(deleter)) {}
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() { deleter_(data_); }

 private:
  void* data_;
  Tensor::Deleter deleter_;
};

// Views multiply strides by sizes and indices unchecked, which this makes safe.
void check_reach(const Shape& shape, const Strides& strides) {
  constexpr int64_t kFarthest = std::numeric_limits<int64_t>::max() / 16;
  int64_t reach = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t stride = std::abs(std::max(strides[axis], -kFarthest));
    reach = checked_add(reach, checked_mul(stride, shape[axis]));
  }
  if (reach >= kFarthest) {
    fail(ErrorCode::limit_exceeded, "the shape ", shape, " with strides ", strides,
         " reaches beyond any memory");
  }
}

Shape resolve_free_dimension(Shape shape, int64_t count) {
  const auto free = std::find(shape.begin(), shape.end(), -1);
  if (free == shape.end()) return shape;
  require(std::count(free, shape.end(), -1) == 1, "the shape ", shape, " has more than one -1");
  *free = 1;
  const int64_t rest = element_count(shape);
  *free = -1;
  require(rest > 0 && count % rest == 0, count, " elements do not fill the shape ", shape);
  *free = count / rest;
  return shape;
}

}  // namespace

Tensor Tensor::empty(DType type, Shape shape) {
  const auto buffer = std::make_shared<AlignedBuffer>(storage_size(type, element_count(shape)),
                                                      AlignedBuffer::Lifetime::passing);
  Tensor tensor = wrap(buffer->data(), type, std::move(shape));
  tensor.data_ = {buffer, buffer->data()};
  // The elements may not fill the last byte, and nothing else would define the rest.
  if (is_sub_byte(type) && buffer->size() > 0) buffer->data()[buffer->size() - 1] = std::byte{0};
  return tensor;
}

Tensor Tensor::wrap(void* data, DType type, Shape shape, Strides strides, Deleter deleter) {
  const size_t bytes = storage_size(type, element_count(shape));
  require(data != nullptr || bytes == 0, "the data of a tensor of shape ", shape, " is null");
  require(bytes == 0 || reinterpret_cast<uintptr_t>(data) % storage_size(type, 1) == 0,
          "the data is not aligned to the size of ", type);
  require(strides.empty() || strides.size() == shape.size(), "the strides ", strides,
          " do not match the shape ", shape);
  if (strides.empty() || bytes == 0) strides = row_major_strides(shape);
  if (bytes != 0) check_reach(shape, strides);
  Tensor tensor;
  tensor.dtype_ = type;
  tensor.shape_ = std::move(shape);
  tensor.strides_ = std::move(strides);
  tensor.data_ = {deleter ? std::make_shared<Owner>(data, std::move(deleter)) : nullptr, data};
  return tensor;
}

int64_t Tensor::size() const noexcept {
  int64_t count = 1;
  for (const int64_t dimension : shape_) count *= dimension;
  return count;
}

size_t Tensor::byte_size() const noexcept { return storage_size(dtype_, size()); }

bool Tensor::is_contiguous() const noexcept {
  if (size() == 0) return true;
  int64_t expected = 1;
  for (size_t axis = shape_.size(); axis-- > 0; expected *= shape_[axis]) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return false;
  }
  return place_in_byte_ == 0;
}

void Tensor::expect_dtype(DType type) const {
  require(type == dtype_, "the tensor holds ", dtype_, ", not ", type);
}

void Tensor::advance(int64_t distance) {
  int64_t bytes = distance * static_cast<int64_t>(element_size(dtype_));
  if (is_sub_byte(dtype_)) {
    const auto bits = static_cast<int64_t>(bit_width(dtype_));
    const int64_t bit = (distance + place_in_byte_) * bits;
    place_in_byte_ = static_cast<uint8_t>((bit & 7) / bits);
    bytes = bit >> 3;
  }
  data_ = {data_, static_cast<std::byte*>(data_.get()) + bytes};
}

Tensor Tensor::select(int axis, int64_t index) const {
  const size_t along = normalize_axis(axis, shape_.size());
  const int64_t length = shape_[along];
  require(index >= -length && index < length, "index ", index, " is out of range for axis ", axis,
          " of the shape ", shape_);
  const int64_t start = index < 0 ? index + length : index;
  Tensor view = slice(axis, start, start + 1);
  if (params_) {
    view.params_ = std::make_shared<QuantParams>(squeeze_params(*view.params_, view.shape_, along));
  }
  view.shape_.erase(view.shape_.begin() + static_cast<ptrdiff_t>(along));
  view.strides_.erase(view.strides_.begin() + static_cast<ptrdiff_t>(along));
  return view;
}

Tensor Tensor::slice(int axis, int64_t start, int64_t stop, int64_t step) const {
  const size_t along = normalize_axis(axis, shape_.size());
  const AxisRange range = resolve_slice(along, shape_[along], start, stop, step);
  Tensor view = *this;
  if (params_) view.params_ = std::make_shared<QuantParams>(slice_params(*params_, shape_, range));
  view.shape_[along] = range.count;
  view.strides_[along] *= range.step;
  if (view.size() > 0) view.advance(range.start * strides_[along]);
  return view;
}

Tensor Tensor::permute(const std::vector<int>& order) const {
  const std::vector<int> axes = normalize_order(order, shape_.size());
  Tensor view = *this;
  if (params_) view.params_ = std::make_shared<QuantParams>(permute_params(*params_, shape_, axes));
  view.shape_ = permuted(shape_, axes);
  view.strides_ = permuted(strides_, axes);
  return view;
}

Tensor Tensor::reshape(Shape shape) const {
  shape = resolve_free_dimension(std::move(shape), size());
  require(element_count(shape) == size(), "cannot reshape ", shape_, " to ", shape,
          ": the numbers of elements differ");
  Tensor view = int_repr().contiguous();
  view.strides_ = row_major_strides(shape);
  view.shape_ = std::move(shape);
  return params_ ? view.with_quant_params(reshape_params(*params_, shape_, view.shape_)) : view;
}

const QuantParams& Tensor::quant_params() const {
  require(is_quantized(), "the tensor is not quantized");
  return *params_;
}

Tensor Tensor::with_quant_params(QuantParams params) const {
  check_zero_points(params, dtype_);
  check_fit(params, shape_);
  if (params.axis() < 0) params = on_axis(params, normalize_axis(params.axis(), shape_.size()));
  Tensor view = *this;
  view.params_ = std::make_shared<QuantParams>(params);
  return view;
}

Tensor Tensor::int_repr() const {
  Tensor view = *this;
  view.params_ = nullptr;
  return view;
}

}  // namespace lowbit
