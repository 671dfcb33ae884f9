#include "graph/shape_limits.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/memory_account.h"
#include "graph/tensor_type.h"

namespace lowbit::graph {

void check_rank(size_t rank) {
  if (rank <= kMaxRank) return;
  fail(ErrorCode::limit_exceeded, "a tensor has rank ", rank, "; the limit is ", kMaxRank);
}

void check_limits(const Shape& shape) {
  check_rank(shape.size());
  if (std::find(shape.begin(), shape.end(), 0) == shape.end()) return;
  with_context(text("the other axes of the empty shape ", shape), [&] {
    int64_t count = 1;
    for (const int64_t size : shape) count = checked_mul(count, std::max<int64_t>(size, 1));
    check_memory(static_cast<size_t>(count), 1);
  });
}

}  // namespace lowbit::graph
