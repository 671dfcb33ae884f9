// Reading constants. A sparse one is a tree with a level for each axis, in a stated order, and then
// one for each axis that is cut into blocks. A dense level has every index; a compressed one lists
// the indices below each node of the level above. The leaves are the stored elements, in order.
#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "cache/steps.h"
#include "import/tflite/schema.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::tflite {
namespace {

struct SparsityField {
  enum { kOrder, kBlockedAxes, kLevels };
};
struct LevelField {
  enum { kIsCompressed, kSize, kSegmentsType, kSegments, kIndicesType, kIndices };
};

struct SparseLevel {
  int64_t size = 0;
  int64_t stride = 0;  // In the dense tensor.
  bool is_compressed = false;
  Ints segments = {};  // Where the indices of each node above begin.
  Ints indices = {};
};

Ints index_vector(const Table& level, int type_field) {
  const Table list = level.table(type_field + 1);
  const int type = level.byte(type_field);
  require(type >= 1 && type <= 3, "its sparse indices have the unknown type ", type);
  if (type == 1) return list.integers<int32_t>(0);
  return type == 2 ? list.integers<uint16_t>(0) : list.integers<uint8_t>(0);
}

std::vector<SparseLevel> read_levels(const Table& sparsity, const Shape& shape) {
  const Ints order = sparsity.integers(SparsityField::kOrder);
  const Ints blocked = sparsity.integers(SparsityField::kBlockedAxes);
  const std::vector<Table> tables = sparsity.tables(SparsityField::kLevels);
  require(blocked.size() <= shape.size() && order.size() == shape.size() + blocked.size() &&
              tables.size() == order.size(),
          "its sparse layout does not suit the shape ", shape);
  const std::vector<int> axes =
      normalize_order(std::vector<int>(order.begin(), order.end()), order.size());
  // The sizes and strides of the axes of blocks, followed by those of the axes within a block.
  Shape sizes = shape;
  Strides strides = row_major_strides(shape);
  for (const int64_t listed : blocked) {
    const size_t axis = normalize_axis(listed, shape.size());
    const auto level = std::ranges::find(axes, std::ssize(sizes)) - axes.begin();
    const int64_t block = tables[static_cast<size_t>(level)].integer(LevelField::kSize);
    require(block > 0 && sizes[axis] % block == 0, "its sparse blocks of ", block,
            " do not divide axis ", axis, " of ", shape);
    sizes.push_back(block);
    strides.push_back(strides[axis]);
    sizes[axis] /= block;
    strides[axis] *= block;
  }
  std::vector<SparseLevel> levels;
  for (size_t i = 0; i < tables.size(); ++i) {
    const auto axis = static_cast<size_t>(axes[i]);
    levels.push_back({sizes[axis], strides[axis], tables[i].flag(LevelField::kIsCompressed)});
    if (!levels.back().is_compressed) continue;
    levels.back().segments = index_vector(tables[i], LevelField::kSegmentsType);
    levels.back().indices = index_vector(tables[i], LevelField::kIndicesType);
  }
  return levels;
}

class Densifier {
 public:
  Densifier(const Tensor& stored, const Tensor& dense)
      : stored_(stored), dense_(dense), size_(element_size(dense.dtype())) {}

  // No node has more children than its level's size, so there are no more leaves than elements.
  void place(std::span<const SparseLevel> levels, int64_t node, int64_t offset) {
    if (levels.empty()) return place_element(offset);
    const SparseLevel& level = levels.front();
    if (!level.is_compressed) {
      for (int64_t i = 0; i < level.size; ++i) {
        place(levels.subspan(1), node * level.size + i, offset + i * level.stride);
      }
      return;
    }
    require(node + 1 < std::ssize(level.segments), "its sparse segments are too few");
    const int64_t begin = level.segments[static_cast<size_t>(node)];
    const int64_t end = level.segments[static_cast<size_t>(node) + 1];
    require(begin >= 0 && end >= begin && end - begin <= level.size &&
                end <= std::min(std::ssize(level.indices), (node + 1) * level.size),
            "its sparse segments are damaged");
    for (int64_t child = begin; child < end; ++child) {
      const int64_t index = level.indices[static_cast<size_t>(child)];
      require(index >= 0 && index < level.size, "its sparse index ", index, " is out of range");
      place(levels.subspan(1), child, offset + index * level.stride);
    }
  }

 private:
  void place_element(int64_t offset) {
    require(next_ < static_cast<size_t>(stored_.size()), "it has too few sparse elements");
    std::memcpy(static_cast<std::byte*>(dense_.raw_data()) + static_cast<size_t>(offset) * size_,
                static_cast<const std::byte*>(stored_.raw_data()) + next_++ * size_, size_);
  }

  const Tensor& stored_;
  const Tensor& dense_;
  size_t size_;
  size_t next_ = 0;
};

Tensor read_elements(Source& source, const TensorInfo& info, const Shape& shape) {
  const size_t size = storage_size(info.type, element_count(shape));
  require(size <= info.data.count, "it has ", info.data.count, " bytes, but ", info.type, " ",
          shape, " needs ", size);
  source.spend(size);
  return cache::read_step(text(info.data.offset, info.type, shape), size, [&] {
    Tensor tensor = Tensor::empty(info.type, shape);
    const std::span bytes(static_cast<std::byte*>(tensor.raw_data()), size);
    source.read(info.data.offset, bytes);
    if (info.type == DType::boolean) {
      for (std::byte& element : bytes) element = std::min(element, std::byte{1});
    }
    return tensor;
  });
}

}  // namespace

Tensor read_constant(Source& source, const TensorInfo& info) {
  if (!info.sparsity.is_present() || element_count(info.shape) == 0) {
    return read_elements(source, info, info.shape);
  }
  if (is_sub_byte(info.type)) fail(ErrorCode::unsupported, "it is sparse, and of ", info.type);
  const auto count = static_cast<int64_t>(info.data.count / element_size(info.type));
  const Tensor stored = read_elements(source, info, {count});
  source.spend(storage_size(info.type, element_count(info.shape)));
  Tensor dense = Tensor::empty(info.type, info.shape);
  std::memset(dense.raw_data(), 0, dense.byte_size());
  Densifier(stored, dense).place(read_levels(info.sparsity, info.shape), 0, 0);
  return dense;
}

}  // namespace lowbit::tflite
