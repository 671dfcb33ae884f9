#include "ops/chain.h"

#include <algorithm>
#include <array>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {

WorkspaceLayout room_for_either(WorkspaceLayout a, WorkspaceLayout b) {
  return {std::max(a.shared, b.shared), std::max(a.per_thread, b.per_thread)};
}

Step chain_steps(const Step& first, size_t first_inputs, DType type, const Step& second) {
  const size_t between =
      round_up(storage_size(type, element_count(first.output_shape)), kAlignment);
  const WorkspaceLayout parts = room_for_either(first.workspace, second.workspace);
  return {.output_shape = second.output_shape,
          .kernel = text(first.kernel, "+", second.kernel),
          .operations = first.operations + second.operations,
          .workspace = {checked_add(between, parts.shared), parts.per_thread},
          .run = [=](const Buffers& buffers, Executor& executor) {
            void* result = buffers.workspace;
            std::byte* workspace = buffers.workspace + between;
            first.run({buffers.inputs.first(first_inputs), {&result, 1}, workspace}, executor);
            const std::array<const void*, 2> inputs = {result, buffers.inputs.back()};
            const size_t count = 1 + buffers.inputs.size() - first_inputs;
            second.run({{inputs.data(), count}, buffers.outputs, workspace}, executor);
          }};
}

}  // namespace lowbit::ops
