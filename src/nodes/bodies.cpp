#include "nodes/bodies.h"

#include <algorithm>

#include "nodes/shaping.h"

namespace lowbit::nodes {

std::vector<TensorType> output_types(const Graph& graph) {
  std::vector<TensorType> types(graph.end().input_count());
  for (size_t i = 0; i < types.size(); ++i) types[i] = graph.end().input_type(i);
  return types;
}

void adopt(Body body, std::vector<Body>& bodies, std::vector<Value*>& inputs) {
  inputs.insert(inputs.end(), body.captures.begin(), body.captures.end());
  bodies.push_back(std::move(body));
}

std::vector<Tensor> run_iteration(const ControlFlow::RunBody& run_body, int64_t iteration,
                                  std::span<const Tensor> inputs) {
  try {
    return run_body(0, inputs);
  } catch (const Error& error) {
    fail(error.code(), "iteration ", iteration, ": ", error.what());
  }
}

TensorType carried_type(TensorType initial, const std::optional<Shape>& declared) {
  const bool has_rank = declared && !initial.is_sequence && initial.has_rank(declared->size());
  initial.shape = has_rank ? unknown_sizes(std::ssize(*declared)) : std::nullopt;
  return initial;
}

void check_carried(const Tensor& value, const TensorType& type, size_t index) {
  if (!type.shape || value.is_none()) return;
  require(type.shape->size() == value.shape().size(), "carried value ", index, " has shape ",
          value.shape(), ", but the body declares rank ", type.shape->size());
}

void Stack::push(const Tensor& item) {
  if (count_ == 0) item_shape_ = item.shape();
  require(item.shape() == item_shape_, "a scan output has shape ", item.shape(), ", but had ",
          item_shape_, " in the first iteration");
  if (count_ == items_.shape()[0]) {
    Shape shape = item_shape_;
    shape.insert(shape.begin(), std::max<int64_t>(2 * count_, 1));
    const Tensor larger = Tensor::empty(item.dtype(), shape);
    if (count_ > 0) larger.slice(0, 0, count_).copy_from(items_);
    items_ = larger;
  }
  items_[count_++].copy_from(item);
}

Tensor Stack::all(const TensorType& if_empty) const {
  if (count_ == 0) return Tensor::empty(if_empty.dtype, *if_empty.shape);
  return count_ == items_.shape()[0] ? items_ : items_.slice(0, 0, count_).clone();
}

TensorType stacked_type(TensorType item, int64_t count) {
  require(item.is_tensor(), "a scan output is ", kind_of(item), ", but must be a tensor");
  if (item.shape) item.shape->insert(item.shape->begin(), count);
  return item;
}

TensorType empty_stack_type(TensorType item, const std::optional<Shape>& declared) {
  if (!item.shape) item.shape = declared.value_or(Shape{});
  const bool has_hints = declared && item.has_rank(declared->size());
  for (size_t axis = 0; axis < item.shape->size(); ++axis) {
    int64_t& size = (*item.shape)[axis];
    if (size == kUnknown) size = has_hints ? std::max<int64_t>((*declared)[axis], 0) : 0;
  }
  return stacked_type(std::move(item), 0);
}

}  // namespace lowbit::nodes
