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

void Signature::check(const NamedTensors& feeds) const {
  for (const auto& [name, feed] : feeds) {
    const ValueInfo& value = values_[index_of(name)];
    if (feed.is_none()) {
      require(value.is_optional, "input \"", name, "\" is none, but is not optional");
      continue;
    }
    require(feed.is_sequence() == value.is_sequence, "input \"", name, "\" must be ",
            value.is_sequence ? "a sequence of tensors" : "a tensor, and not a sequence");
    require(feed.dtype() == value.type, "input \"", name, "\" has type ", feed.dtype(),
            ", but the model expects ", value.type);
    if (!value.is_sequence) check_shape(value, feed.shape());
  }
  if (feeds.size() == values_.size()) return;
  for (const ValueInfo& value : values_) {
    require(value.is_optional || feeds.contains(value.name), "input \"", value.name,
            "\" is missing");
  }
}

void Signature::check_buffers(const NamedTensors& buffers, const NamedTensors& feeds) const {
  if (buffers.empty()) return;
  struct Memory {
    AddressRange range;
    const char* role;
    const std::string& name;
  };
  std::vector<Memory> taken;
  for (const auto& [name, feed] : feeds) taken.push_back({address_range(feed), "input", name});
  for (const auto& [name, buffer] : buffers) {
    const auto check = [&name = name](bool holds, const auto&... fault) {
      require(holds, "the buffer for output \"", name, "\" ", fault...);
    };
    const ValueInfo& value = values_[index_of(name)];
    const DType type = value.type;
    check(!value.is_sequence && !value.is_optional, "cannot hold a sequence or an optional");
    check(buffer.dtype() == type, "has type ", buffer.dtype(), ", but the output has ", type);
    check(!buffer.is_quantized(), "has quantization parameters; pass its int_repr()");
    check(buffer.is_contiguous(), "is not contiguous");
    const AddressRange range = address_range(buffer);
    for (const Memory& other : taken) {
      check(!overlap(range, other.range), "overlaps ", other.role, " \"", other.name, "\"");
    }
    taken.push_back({range, "that for output", name});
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
