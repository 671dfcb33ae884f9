#include "nodes/sequence/sequence.h"

#include <algorithm>

#include "base/memory_account.h"
#include "graph/folding.h"
#include "nodes/copy/copy.h"
#include "nodes/direct.h"
#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

using Tensors = std::span<const Tensor>;

// Longer sequences are left to the run, so that a graph grows in step with its file.
constexpr size_t kMostKnownItems = 64;

// Its inputs are its items.
class KnownSequence final : public ControlFlow {
 public:
  explicit KnownSequence(const TensorType& type) : ControlFlow({}, {type}), type_(type.dtype) {}

  std::vector<Tensor> run(Tensors inputs, const RunBody& /*run_body*/) const override {
    return {Tensor::sequence(type_, {inputs.begin(), inputs.end()})};
  }

 private:
  DType type_;
};

std::optional<std::vector<Value*>> known_items(const Value* sequence) {
  require(sequence->type.is_sequence && !sequence->type.is_optional, "the input is ",
          kind_of(sequence->type), ", but must be a sequence");
  const Node* node = sequence->producer;
  if (!op_as<KnownSequence>(node) || node->input_count() > kMostKnownItems) return {};
  std::vector<Value*> items(node->input_count());
  for (size_t i = 0; i < items.size(); ++i) items[i] = node->input(i);
  return items;
}

void check_item_type(const Value* item, DType type) {
  require(item->type.is_tensor() && item->type.dtype == type, "an item is ", kind_of(item->type),
          ", but must be ", type);
}

void check_position(const Value* position) {
  require(!position || position->type.is_tensor(), "the position must be a tensor");
  check_index_type(position, "the position");
}

// The place of an item, or with `is_gap` of the gap before one, which may also be the end. Absent
// if it is out of range. A null position is the last.
std::optional<ptrdiff_t> find_place(const Tensor* position, size_t count, bool is_gap) {
  const auto length = static_cast<int64_t>(count);
  const int64_t last = is_gap ? length : length - 1;
  const int64_t index = position ? integer_of(*position, "the position") : last;
  const int64_t place = index < 0 ? index + length : index;
  return place >= 0 && place <= last ? std::optional(place) : std::nullopt;
}

std::optional<ptrdiff_t> known_place(Value* position,
                                     const std::optional<std::vector<Value*>>& items, bool is_gap) {
  check_position(position);
  if (!items || (position && !fold_early(*position))) return {};
  return find_place(position ? &*position->constant : nullptr, items->size(), is_gap);
}

// The position is input `at` of the node, if it has that many.
ptrdiff_t place_in(Tensors inputs, size_t at, bool is_gap) {
  const Tensor* position = at < inputs.size() ? &inputs[at] : nullptr;
  const size_t count = inputs[0].items().size();
  const std::optional<ptrdiff_t> place = find_place(position, count, is_gap);
  require(place.has_value(), "the position is ", position ? integer_of(*position, "") : -1,
          ", but the sequence has ", count, " items");
  return *place;
}

Tensor joined(Tensors items, int64_t given_axis, bool is_new_axis) {
  require(!items.empty(), "the sequence is empty");
  const size_t axis = normalize_axis(given_axis, items[0].shape().size() + (is_new_axis ? 1 : 0));
  const auto shape_of = [&](const Tensor& item) {
    Shape shape = item.shape();
    require(item.rank() == items[0].rank(), "the items ", items[0].shape(), " and ", shape,
            " differ in rank");
    if (is_new_axis) shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
    return shape;
  };
  Shape whole = shape_of(items[0]);
  int64_t length = 0;
  for (const Tensor& item : items) {
    const Shape shape = shape_of(item);
    length = checked_add(length, whole[axis] = shape[axis]);
    require(shape == whole, "the items ", items[0].shape(), " and ", item.shape(),
            " cannot be joined along axis ", given_axis);
  }
  whole[axis] = length;
  Tensor result = Tensor::empty(items[0].dtype(), whole);
  int64_t start = 0;
  for (const Tensor& item : items) {
    const Shape shape = shape_of(item);
    result.slice(static_cast<int>(axis), start, start + shape[axis]).copy_from(item.reshape(shape));
    start += shape[axis];
  }
  return result;
}

class JoinedSequence final : public ControlFlow {
 public:
  JoinedSequence(const TensorType& type, int64_t axis, bool is_new_axis)
      : ControlFlow({}, {type}), axis_(axis), is_new_axis_(is_new_axis) {}

  bool joins_first_axis() const { return axis_ == 0 && !is_new_axis_; }

  std::vector<Tensor> run(Tensors inputs, const RunBody& /*run_body*/) const override {
    return {joined(inputs[0].items(), axis_, is_new_axis_)};
  }

 private:
  int64_t axis_;
  bool is_new_axis_;
};

// How many parts there are; an unknown size leaves that open, unless their lengths are listed.
int64_t part_count(const Tensor* lengths, int64_t size) {
  if (lengths && lengths->rank() > 0) return lengths->size();
  const int64_t each = lengths ? integer_of(*lengths, "the length") : 1;
  require(each > 0, "the length of a part is ", each, ", but must be positive");
  return size == kUnknown ? kUnknown : ceil_div(size, each);
}

Ints part_lengths(const Tensor* lengths, int64_t size) {
  const int64_t count = part_count(lengths, size);
  check_memory(static_cast<size_t>(count), sizeof(Tensor));
  if (lengths && lengths->rank() > 0) return integers_of(lengths);
  Ints parts(static_cast<size_t>(count), lengths ? integer_of(*lengths, "the length") : 1);
  if (count > 0) parts.back() = size - (count - 1) * parts.back();
  return parts;
}

Tensor split_up(const Tensor& data, const Tensor* lengths, int64_t given_axis, bool keeps_axis) {
  const size_t index = normalize_axis(given_axis, data.shape().size());
  const auto axis = static_cast<int>(index);
  const int64_t size = data.shape()[index];
  const Ints parts = part_lengths(lengths, size);
  const auto check = [&](bool holds) {
    require(holds, "the lengths ", parts, " do not split an axis of size ", size);
  };
  std::vector<Tensor> items;
  int64_t start = 0;
  for (const int64_t length : parts) {
    check(length >= 0 && length <= size - start);
    const Tensor part =
        keeps_axis ? data.slice(axis, start, start + length) : data.select(axis, start);
    items.push_back(part.contiguous());
    start += length;
  }
  check(start == size);
  return Tensor::sequence(data.dtype(), std::move(items));
}

}  // namespace

Value* sequence_of(Builder& g, DType type, const std::vector<Value*>& items) {
  std::optional<Shape> shape = items.empty() ? std::nullopt : items[0]->type.shape;
  for (const Value* item : items) {
    check_item_type(item, type);
    shape = either_shape(shape, item->type.shape);
  }
  return g.add(make_op<KnownSequence>(TensorType{type, shape, true}), items);
}

Value* sequence_length(Builder& g, Value* sequence) {
  const auto scalar = [](size_t count) {
    return ops::filled(DType::s64, {}, static_cast<double>(count));
  };
  if (const auto items = known_items(sequence)) return g.constant(scalar(items->size()));
  return add_direct(g, {DType::s64, Shape{}}, {sequence},
                    [=](Tensors inputs) { return scalar(inputs[0].items().size()); });
}

Value* sequence_item(Builder& g, Value* sequence, Value* position) {
  const auto items = known_items(sequence);
  if (const auto place = known_place(position, items, false)) return items->begin()[*place];
  return add_direct(
      g, {sequence->type.dtype, sequence->type.shape}, {sequence, position},
      [](Tensors inputs) { return inputs[0].items().begin()[place_in(inputs, 1, false)].clone(); });
}

Value* sequence_with(Builder& g, Value* sequence, Value* item, Value* position) {
  auto known = known_items(sequence);
  TensorType type = sequence->type;
  check_item_type(item, type.dtype);
  if (const auto place = known_place(position, known, true)) {
    known->insert(known->begin() + *place, item);
    return sequence_of(g, type.dtype, *known);
  }
  type.shape = either_shape(type.shape, item->type.shape);
  return add_direct(g, type, {sequence, item, position}, [](Tensors inputs) {
    const Tensors old = inputs[0].items();
    const ptrdiff_t place = place_in(inputs, 2, true);
    if (place == std::ssize(old)) return inputs[0].appended(inputs[1]);
    std::vector<Tensor> items(old.begin(), old.end());
    items.insert(items.begin() + place, inputs[1]);
    return Tensor::sequence(inputs[0].dtype(), std::move(items));
  });
}

Value* sequence_without(Builder& g, Value* sequence, Value* position) {
  auto known = known_items(sequence);
  if (const auto place = known_place(position, known, false)) {
    known->erase(known->begin() + *place);
    return sequence_of(g, sequence->type.dtype, *known);
  }
  return add_direct(g, sequence->type, {sequence, position}, [](Tensors inputs) {
    std::vector<Tensor> items(inputs[0].items().begin(), inputs[0].items().end());
    items.erase(items.begin() + place_in(inputs, 1, false));
    return Tensor::sequence(inputs[0].dtype(), std::move(items));
  });
}

Value* joined_sequence(Builder& g, Value* sequence, int64_t axis, bool is_new_axis) {
  TensorType type = {sequence->type.dtype};
  if (auto items = known_items(sequence); items && !items->empty() && !is_sub_byte(type.dtype)) {
    for (Value*& item : *items) {
      if (is_new_axis) item = g.add(unsqueeze_op(), {item, list_of(g, {axis})});
    }
    return g.add(concat_op(axis), *items);
  }
  if (const std::optional<Shape>& item = sequence->type.shape) {
    Shape& shape = type.shape.emplace(*item);
    const size_t along = normalize_axis(axis, shape.size() + (is_new_axis ? 1 : 0));
    if (is_new_axis) shape.insert(shape.begin() + static_cast<ptrdiff_t>(along), 1);
    shape[along] = kUnknown;
  }
  return g.add(make_op<JoinedSequence>(type, axis, is_new_axis), {sequence});
}

bool joins_first_axis(const Node* node) {
  const auto* join = op_as<JoinedSequence>(node);
  return join != nullptr && join->joins_first_axis();
}

Value* split_to_sequence(Builder& g, Value* data, Value* lengths, int64_t axis, bool keeps_axis) {
  check_index_type(lengths, "the lengths");
  keeps_axis = keeps_axis || lengths != nullptr;
  TensorType type = {data->type.dtype, data->type.shape, true};
  if (!is_sub_byte(type.dtype) && (!lengths || fold_early(*lengths))) {
    const Tensor* given = lengths ? &*lengths->constant : nullptr;
    const int64_t size = data->type.dimension(axis);
    if (const int64_t count = part_count(given, size);
        count > 0 && static_cast<size_t>(count) <= kMostKnownItems) {
      std::vector<Value*> parts = split(g, data, list_of(g, part_lengths(given, size)),
                                        {axis, static_cast<size_t>(count), false});
      for (Value*& part : parts) {
        if (!keeps_axis) part = g.add(named("Squeeze", squeeze_op()), {part, list_of(g, {axis})});
      }
      return sequence_of(g, type.dtype, parts);
    }
  }
  if (type.shape) {
    const auto size =
        type.shape->begin() + static_cast<ptrdiff_t>(normalize_axis(axis, type.shape->size()));
    *size = lengths ? kUnknown : 1;
    if (!keeps_axis) type.shape->erase(size);
  }
  return add_direct(g, type, {data, lengths}, [=](Tensors inputs) {
    return split_up(inputs[0], inputs.size() > 1 ? &inputs[1] : nullptr, axis, keeps_axis);
  });
}

}  // namespace lowbit::nodes
