#include <algorithm>
#include <cmath>
#include <cstring>

#include "fuzz/mutations.h"
#include "lowbit/dtype.h"

namespace lowbit::fuzz {
namespace {

constexpr double kMostElements = 1 << 14;
constexpr int64_t kLargeSize = 1 << 19;

struct ElementType {
  int64_t code;  ///< In TensorProto.DataType.
  size_t bits;
};

constexpr int64_t kF32 = 1, kBool = 9, kF16 = 10, kF64 = 11, kBF16 = 16;
constexpr ElementType kTypes[] = {
    {kF32, 32}, {2, 8},   {3, 8},   {4, 16},     {5, 16}, {6, 32}, {7, 64}, {kBool, 8}, {kF16, 16},
    {kF64, 64}, {12, 32}, {13, 64}, {kBF16, 16}, {21, 4}, {22, 4}, {25, 2}, {26, 2}};

ElementType type_of(const Message& tensor) {
  const auto* found = std::ranges::find(kTypes, tensor.integer_of(kTensorType), &ElementType::code);
  return found == std::end(kTypes) ? kTypes[0] : *found;
}

// Packed types count as one element a byte.
size_t stride_of(ElementType type) { return std::max<size_t>(type.bits / 8, 1); }

void store(std::string& data, size_t index, ElementType type, int64_t integer, float real) {
  const auto put = [&](auto value) {
    std::memcpy(&data[index * stride_of(type)], &value, stride_of(type));
  };
  switch (type.code) {
    case kF32:
      return put(real);
    case kF16:
      return put(to_half(real));
    case kBF16:
      return put(to_bfloat16(real));
    case kF64:
      return put(double{real});
    default:
      return put(type.code == kBool ? integer & 1 : integer);
  }
}

// Repeats or cuts the data to suit the shape, unless that is too large.
void reshape(Message& tensor, const std::vector<int64_t>& shape) {
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(size);
  if (std::isnan(count) || count < 0 || count > kMostElements) return;
  tensor.set_integers(kTensorDims, shape);
  std::string& data = tensor.field(kTensorData).bytes;
  const size_t old_size = data.size();
  data.resize((static_cast<size_t>(count) * type_of(tensor).bits + 7) / 8);
  for (size_t i = old_size; i < data.size() && old_size > 0; ++i) data[i] = data[i - old_size];
}

int64_t random_size(Dice& dice) {
  return static_cast<int64_t>(dice.below(dice.one_in(3) ? 140 : 6));
}

void change_elements(Message& tensor, Dice& dice) {
  const ElementType type = type_of(tensor);
  std::string& data = tensor.field(kTensorData).bytes;
  const size_t count = data.size() / stride_of(type);
  if (count == 0) return;
  const size_t chosen = dice.below(count);
  const int64_t integer = dice.integer(data[chosen * stride_of(type)]);
  const float real = dice.real();
  const bool is_all = dice.one_in(4);
  for (size_t i = 0; i < count; ++i) {
    if (is_all || i == chosen) store(data, i, type, integer, real);
  }
}

void change_shape(Message& tensor, Dice& dice) {
  std::vector<int64_t> shape = tensor.integers_of(kTensorDims);
  auto place = shape.begin() + static_cast<ptrdiff_t>(dice.below(shape.size() + 1));
  if (place != shape.end() && !dice.one_in(3)) place = shape.erase(place);
  if (!dice.one_in(3)) shape.insert(place, dice.one_in(2) ? 1 : random_size(dice));
  reshape(tensor, shape);
}

// Changes a size wherever it occurs, so that shapes still agree.
void replace_size(const std::vector<Message*>& tensors, int64_t from, int64_t to) {
  for (Message* tensor : tensors) {
    std::vector<int64_t> shape = tensor->integers_of(kTensorDims);
    std::ranges::replace(shape, from, to);
    reshape(*tensor, shape);
  }
}

void change_size(const std::vector<Message*>& tensors, Dice& dice) {
  const std::vector<int64_t> sizes = dice.pick(tensors)->integers_of(kTensorDims);
  if (sizes.empty()) return;
  if (!dice.one_in(4)) return replace_size(tensors, dice.pick(sizes), random_size(dice));
  // An empty tensor's other axes may be huge, and take no memory.
  replace_size(tensors, dice.pick(sizes), 0);
  replace_size(tensors, dice.pick(sizes), dice.one_in(2) ? kLargeSize : dice.pick(kOddIntegers));
}

void change_type(const std::vector<Message*>& tensors, Dice& dice) {
  const Message* chosen = dice.pick(tensors);
  const int64_t from = type_of(*chosen).code;
  const ElementType to = dice.pick(kTypes);
  const bool is_all = dice.one_in(2);
  for (Message* tensor : tensors) {
    if (tensor != chosen && (!is_all || type_of(*tensor).code != from)) continue;
    tensor->set_integers(kTensorType, {to.code});
    reshape(*tensor, tensor->integers_of(kTensorDims));
    std::string& data = tensor->field(kTensorData).bytes;
    for (size_t i = 0; i < data.size() / stride_of(to); ++i) {
      const auto small = static_cast<int64_t>(dice.below(4));
      store(data, i, to, small, static_cast<float>(small) - 0.75F);
    }
  }
}

}  // namespace

void mutate_tensors(Message& model, Dice& dice) {
  const std::vector<Message*> tensors = model.everything(Kind::tensor);
  if (tensors.empty()) return;
  Message& tensor = *dice.pick(tensors);
  switch (dice.below(8)) {
    case 0:
      return change_type(tensors, dice);
    case 1:
      return tensor.set_integers(kTensorRole, {static_cast<int64_t>(dice.below(4))});
    case 2:
      return change_shape(tensor, dice);
    case 3:
    case 4:
      return change_size(tensors, dice);
    default:
      return change_elements(tensor, dice);
  }
}

}  // namespace lowbit::fuzz
