#include "ops/embedding/gguf_gather.h"

#include <algorithm>

#include "base/parallel.h"
#include "ops/copy/copying.h"

namespace lowbit::ops {
namespace {

class GgufGather final : public Prepared {
 public:
  GgufGather(GgufMatrix table, DType index_type)
      : table_(std::move(table)),
        index_type_(index_type),
        workspace_{.per_thread =
                       kernels::kSlabDepth * table_.layout.panel_width() * sizeof(float)} {}

  Step reshape(std::span<const Shape> inputs) const override {
    const auto count = static_cast<size_t>(element_count(inputs[0]));
    Shape shape = inputs[0];
    shape.push_back(static_cast<int64_t>(table_.layout.columns()));
    const auto run = [this, count](const Buffers& buffers, Executor& executor) {
      const Indices indices(index_type_, buffers.inputs[0]);
      const auto rows = static_cast<int64_t>(table_.layout.rows());
      indices.check(count, rows);
      parallel_for(executor, count, [&](size_t item, int thread) {
        read_row(indices.on_axis(item, rows),
                 reinterpret_cast<float*>(workspace_.thread_part(buffers.workspace, thread)),
                 static_cast<float*>(buffers.outputs[0]) + item * table_.layout.columns());
      });
    };
    return {.output_shape = std::move(shape),
            .kernel = text("packed-gather/", table_.layout.table().isa),
            .workspace = workspace_,
            .run = run,
            .checks_indices = true};
  }

 private:
  // Vectors dequantize a row's whole panel in less time than a loop would take for the row.
  void read_row(size_t row, float* slab, float* output) const {
    const GgufLayout& layout = table_.layout;
    const size_t width = layout.panel_width();
    for (size_t first = 0; first < layout.columns(); first += kernels::kSlabDepth) {
      const size_t depth = std::min(kernels::kSlabDepth, layout.columns() - first);
      layout.kernels().dequantize(table_.records(row / width, first), depth, slab);
      for (size_t k = 0; k < depth; ++k) output[first + k] = slab[k * width + row % width];
    }
  }

  GgufMatrix table_;
  DType index_type_;
  WorkspaceLayout workspace_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_gguf_gather(const GgufMatrix& table, DType index_type) {
  return std::make_unique<GgufGather>(table, index_type);
}

}  // namespace lowbit::ops
