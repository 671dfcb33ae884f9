// Splits attention into blocks of query rows, one task each; block.cpp computes a block.
#include "ops/attention/attention.h"

#include "base/parallel.h"
#include "ops/attention/block.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

class Attention final : public Prepared {
 public:
  Attention(AttentionSpec spec, const kernels::Table& table)
      : spec_(std::move(spec)), table_(table) {}

  Step reshape(std::span<const Shape> inputs) const override {
    const AttentionLayout layout(spec_, inputs);
    const WorkspaceLayout workspace = {0, attention_scratch_size(layout, table_)};
    const double scores = static_cast<double>(element_count(layout.units)) *
                          static_cast<double>(layout.rows()) * static_cast<double>(layout.keys);
    return {.output_shape = layout.output_shape,
            .kernel = text("attention/", table_.isa),
            .operations = 2 * scores * static_cast<double>(layout.depth + layout.value_size),
            .workspace = workspace,
            .run = [this, layout, workspace](const Buffers& buffers, Executor& executor) {
              layout.check_key_counts(buffers);
              if (element_count(layout.output_shape) > 0) run(layout, workspace, buffers, executor);
            }};
  }

 private:
  void run(const AttentionLayout& layout, const WorkspaceLayout& workspace, const Buffers& buffers,
           Executor& executor) const {
    // Each block packs the keys anew, so there are only as many as it takes to occupy the threads.
    const auto units = static_cast<size_t>(element_count(layout.units));
    const size_t wanted = ceil_div(4 * static_cast<size_t>(executor.threads() - 1) + 1, units);
    const size_t bands = ceil_div(layout.rows(), kAttentionBand);
    const size_t most_bands =
        std::min(kMostAttentionRows / kAttentionBand, ceil_div(bands, wanted));
    const size_t rows = even_part(bands, most_bands) * kAttentionBand;
    const size_t blocks = ceil_div(layout.rows(), rows);
    parallel_for(executor, units * blocks, [&](size_t task, int thread) {
      // Under a causal mask the last rows take longest, so they start first.
      const size_t first = (blocks - 1 - task % blocks) * rows;
      attend(spec_, layout, table_, buffers,
             {task / blocks, first, std::min(rows, layout.rows() - first)},
             workspace.thread_part(buffers.workspace, thread));
    });
  }

  AttentionSpec spec_;
  const kernels::Table& table_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_attention(AttentionSpec spec, const kernels::Table& table) {
  return std::make_unique<Attention>(std::move(spec), table);
}

}  // namespace lowbit::ops
