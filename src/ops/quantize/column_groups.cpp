#include "ops/quantize/column_groups.h"

#include <algorithm>

#include "base/error.h"
#include "base/memory_account.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

// A column past the end comes out as zeros. `T` holds every value of the matrix's type.
template <typename T>
Tensor picked_columns(const Tensor& matrix, int64_t width, const std::vector<int64_t>& columns) {
  const int64_t rows = matrix.shape()[0];
  check_memory(static_cast<size_t>(rows), columns.size() * sizeof(T));
  std::vector<T> picked;
  picked.reserve(static_cast<size_t>(rows) * columns.size());
  for (int64_t row = 0; row < rows; ++row) {
    const std::vector<T> given = elements_as<T>(matrix[row]);
    for (const int64_t column : columns) {
      picked.push_back(column < width ? given[static_cast<size_t>(column)] : T{0});
    }
  }
  Tensor result = filled(matrix.dtype(), {rows, std::ssize(columns)}, 0);
  Converter(dtype_of<T>(), matrix.dtype())(picked.data(), result.raw_data(), picked.size());
  return result;
}

}  // namespace

ColumnGroups::ColumnGroups(const std::vector<int64_t>& groups, int64_t depth, int64_t block_size)
    : depth_(depth) {
  require(std::ssize(groups) >= depth, "there are ", groups.size(), " group numbers for ", depth,
          " channels");
  std::vector<std::vector<int64_t>> members(static_cast<size_t>(ceil_div(depth, block_size)));
  for (int64_t column = 0; column < depth; ++column) {
    const int64_t group = groups[static_cast<size_t>(column)];
    require(group >= 0 && group < std::ssize(members), "a channel is in group ", group,
            ", but there are ", members.size(), " groups");
    members[static_cast<size_t>(group)].push_back(column);
  }
  const auto block = static_cast<size_t>(block_size);
  for (size_t group = 0; group < members.size(); ++group) {
    if (members[group].empty()) continue;
    columns_.resize(round_up(columns_.size(), block), depth);
    columns_.insert(columns_.end(), members[group].begin(), members[group].end());
    block_groups_.resize(ceil_div(columns_.size(), block), static_cast<int64_t>(group));
  }
}

QuantizedMatrix ColumnGroups::sorted(const QuantizedMatrix& matrix) const {
  QuantizedMatrix result = matrix;
  result.levels = picked_columns<uint8_t>(matrix.levels, depth_, columns_);
  result.columns = std::ssize(columns_);
  const int64_t groups = matrix.tiles()[1];
  result.scales = picked_columns<float>(matrix.scales, groups, block_groups_);
  if (matrix.zero_points) {
    result.zero_points = picked_columns<float>(*matrix.zero_points, groups, block_groups_);
  }
  return result;
}

}  // namespace lowbit::ops
