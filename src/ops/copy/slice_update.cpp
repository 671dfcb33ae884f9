#include "ops/copy/slice_update.h"

#include <algorithm>
#include <cstring>

#include "ops/copy/copying.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {

Step slice_update_step(DType type, const Shape& data, const Shape& update, const Shape& starts) {
  require(std::ranges::equal(update, data, std::less_equal()) &&
              element_count(starts) == std::ssize(data),
          "an update of shape ", update, " with starts of shape ", starts, " does not fit in ",
          data);
  // A run is what lies side by side in both: the axes from the last one that is not whole.
  size_t outer = data.size();
  while (outer > 0 && update[outer - 1] == data[outer - 1]) --outer;
  outer -= outer > 0 ? 1 : 0;
  const size_t run_bytes = storage_size(type, element_count(std::span(update).subspan(outer)));
  const int64_t runs = run_bytes == 0 ? 0 : element_count(std::span(update).first(outer));
  const auto run = [=, strides = row_major_strides(data),
                    bytes = storage_size(type, element_count(data))](const Buffers& buffers,
                                                                     Executor& executor) {
    std::byte* output = output_bytes(buffers);
    if (output != buffers.inputs[0]) {
      copy_bytes(output, static_cast<const std::byte*>(buffers.inputs[0]), bytes, executor);
    }
    const auto* wanted = static_cast<const int64_t*>(buffers.inputs[2]);
    int64_t first = 0;
    for (size_t axis = 0; axis < data.size(); ++axis) {
      first += std::clamp<int64_t>(wanted[axis], 0, data[axis] - update[axis]) * strides[axis];
    }
    const auto* from = static_cast<const std::byte*>(buffers.inputs[1]);
    for (int64_t index = 0; index < runs; ++index, from += run_bytes) {
      int64_t offset = first;
      int64_t rest = index;
      for (size_t axis = outer; axis-- > 0; rest /= update[axis])
        offset += rest % update[axis] * strides[axis];
      std::memmove(output + static_cast<size_t>(offset) * element_size(type), from, run_bytes);
    }
  };
  return {.output_shape = data, .kernel = "update-slice", .run = run};
}

}  // namespace lowbit::ops
