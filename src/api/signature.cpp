#include "api/signature.h"

#include <algorithm>

#include "base/error.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"
#include "tensor/strided.h"

namespace lowbit::api {
namespace {

std::string spelled(const std::vector<Dimension>& shape) {
  std::string list;
  for (const auto& [size, name] : shape) {
    list += text(list.empty() ? "" : ", ", size >= 0 ? text(size) : name.empty() ? "?" : name);
  }
  return text("[", list, "]");
}

void check_shape(const ValueInfo& value, const Shape& shape) {
  const auto fits = [](const Dimension& declared, int64_t size) {
    return declared.size < 0 || declared.size == size;
  };
  if (value.shape &&
      !std::equal(value.shape->begin(), value.shape->end(), shape.begin(), shape.end(), fits)) {
    fail(ErrorCode::invalid_argument, "input \"", value.name, "\" has shape ", shape,
         ", but the model expects ", spelled(*value.shape));
  }
}

void check_feed(const ValueInfo& value, const Tensor* feed) {
  const std::string& name = value.name;
  if (feed == nullptr || feed->is_none()) {
    require(value.is_optional, "input \"", name, "\" is ",
            feed != nullptr ? "none, but is not optional" : "missing");
    return;
  }
  require(feed->is_sequence() == value.is_sequence, "input \"", name, "\" must be ",
          value.is_sequence ? "a sequence of tensors" : "a tensor, and not a sequence");
  require(feed->dtype() == value.type, "input \"", name, "\" has type ", feed->dtype(),
          ", but the model expects ", value.type);
  if (!value.is_sequence) check_shape(value, feed->shape());
}

// The caller's memory for an output, which is checked to suit it.
class Buffer {
 public:
  Buffer(const ValueInfo& output, const Tensor* tensor) : name_(output.name) {
    check(tensor != nullptr, "is null");
    check(!output.is_sequence && !output.is_optional, "cannot hold a sequence or an optional");
    check(tensor->dtype() == output.type, "has type ", tensor->dtype(), ", but the output has ",
          output.type);
    check(!tensor->is_quantized(), "has quantization parameters; pass its int_repr()");
    check(tensor->is_contiguous(), "is not contiguous");
    range_ = address_range(*tensor);
  }

  void check_apart(const Tensor& other, const char* role, const std::string& name) const {
    check(!overlap(range_, address_range(other)), "overlaps ", role, " \"", name, "\"");
  }

 private:
  void check(bool holds, const auto&... fault) const {
    require(holds, "the buffer for output \"", name_, "\" ", fault...);
  }

  const std::string& name_;
  AddressRange range_;
};

Shape smallest_shape(const ValueInfo& value) {
  require(value.shape.has_value(), "the model does not state the rank of input \"", value.name,
          "\"; give its shape");
  Shape shape;
  for (const Dimension& axis : *value.shape) shape.push_back(axis.size < 0 ? 1 : axis.size);
  return shape;
}

}  // namespace

Signature::Signature(const char* role, std::vector<ValueInfo> values)
    : role_(role), values_(std::move(values)) {
  for (size_t i = 0; i < values_.size(); ++i) indices_.emplace(values_[i].name, i);
}

std::string Signature::names() const {
  std::string list;
  for (const ValueInfo& value : values_)
    list += text(list.empty() ? "\"" : ", \"", value.name, "\"");
  return list.empty() ? "none" : list;
}

size_t Signature::index_of(std::string_view name) const {
  const auto found = indices_.find(name);
  if (found == indices_.end()) {
    fail(ErrorCode::invalid_argument, "the model has no ", role_, " \"", name, "\"; it has ",
         names());
  }
  return found->second;
}

void Signature::check_count(TensorList tensors) const {
  if (tensors.size() == values_.size()) return;
  fail(ErrorCode::invalid_argument, tensors.size(), " tensors are given for the model's ", role_,
       "s, which are ", names());
}

void Signature::check(const NamedTensors& feeds) const {
  for (const auto& [name, feed] : feeds) check_feed(values_[index_of(name)], &feed);
  if (feeds.size() == values_.size()) return;
  for (const ValueInfo& value : values_) {
    if (!feeds.contains(value.name)) check_feed(value, nullptr);
  }
}

void Signature::check(TensorList feeds) const {
  check_count(feeds);
  for (size_t i = 0; i < feeds.size(); ++i) check_feed(values_[i], feeds[i]);
}

void Signature::check_buffers(const NamedTensors& buffers, const NamedTensors& feeds) const {
  for (auto each = buffers.begin(); each != buffers.end(); ++each) {
    const Buffer buffer(values_[index_of(each->first)], &each->second);
    for (const auto& [name, feed] : feeds) buffer.check_apart(feed, "input", name);
    for (auto other = buffers.begin(); other != each; ++other) {
      buffer.check_apart(other->second, "that for output", other->first);
    }
  }
}

void Signature::check_buffers(TensorList buffers, const Signature& inputs, TensorList feeds) const {
  check_count(buffers);
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer buffer(values_[i], buffers[i]);
    for (size_t j = 0; j < feeds.size(); ++j) {
      if (feeds[j] != nullptr) buffer.check_apart(*feeds[j], "input", inputs.values_[j].name);
    }
    for (size_t j = 0; j < i; ++j)
      buffer.check_apart(*buffers[j], "that for output", values_[j].name);
  }
}

NamedTensors Signature::stand_ins(const std::map<std::string, Shape>& shapes) const {
  for (const auto& [name, shape] : shapes) check_shape(values_[index_of(name)], shape);
  NamedTensors tensors;
  for (const ValueInfo& value : values_) {
    const auto given = shapes.find(value.name);
    const Shape shape = given == shapes.end() ? smallest_shape(value) : given->second;
    const Tensor ones = ops::filled(value.type, shape, 1);
    tensors.emplace(value.name, value.is_sequence ? Tensor::sequence(value.type, {ones}) : ones);
  }
  return tensors;
}

}  // namespace lowbit::api
