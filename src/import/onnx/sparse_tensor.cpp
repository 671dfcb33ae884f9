// A sparse constant, which is made dense as it is read.
#include <cstring>

#include "import/onnx/payloads.h"
#include "ops/elementwise/cast.h"
#include "tensor/packed.h"
#include "tensor/shape.h"

namespace lowbit::onnx {
namespace {

enum SparseField : uint32_t { kSparseValues = 1, kSparseIndices, kSparseSizes };

Bytes sparse_part(Bytes message, SparseField field) {
  return message_in(message, field, "a part of a sparse tensor").value_or(Bytes());
}

}  // namespace

std::string_view sparse_tensor_name(Bytes message) {
  return tensor_name(sparse_part(message, kSparseValues));
}

Tensor read_sparse_tensor(Bytes message, Source& source) {
  Shape shape;
  for_each_field(message, [&](const Field& field) {
    if (field.number == kSparseSizes) field.append_integers(shape);
  });
  const Tensor values = read_tensor(sparse_part(message, kSparseValues), source);
  const DType type = values.dtype();
  Tensor dense = ops::filled(type, shape, 0);
  const int64_t count = values.size();
  if (count == 0) return dense;
  // Each index is a place among all elements, or a row of coordinates.
  const Tensor indices = read_tensor(sparse_part(message, kSparseIndices), source);
  const bool is_flat = indices.shape() == Shape{count};
  require(is_flat || indices.shape() == Shape{count, std::ssize(shape)}, "the indices have shape ",
          indices.shape(), ", but there are ", count, " values of rank ", shape.size());
  const Shape sizes = is_flat ? Shape{dense.size()} : shape;
  const std::vector<int64_t> coordinates = ops::elements_as<int64_t>(indices);
  auto next = coordinates.begin();
  const auto bytes = static_cast<int64_t>(element_size(type));
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = 0;
    for (const int64_t size : sizes) {
      require(*next >= 0 && *next < size, "the sparse index ", *next,
              " is out of range for the shape ", shape);
      place = place * size + *next++;
    }
    if (is_sub_byte(type)) {
      write_packed(dense.raw_data(), type, place, read_packed(values.raw_data(), type, i));
    } else {
      std::memcpy(static_cast<std::byte*>(dense.raw_data()) + place * bytes,
                  static_cast<std::byte*>(values.raw_data()) + i * bytes, element_size(type));
    }
  }
  return dense;
}

}  // namespace lowbit::onnx
