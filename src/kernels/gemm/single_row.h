// One row against several panels at once. For gemm.cpp only.
//
// Such a product only waits for its weights, and memory serves a few streams much faster than one.
// Asking for them ahead would only slow it.
#pragma once

#include "kernels/gemm/tiles.h"

namespace lowbit::kernels {
namespace {

/// Exact without a pass over the weights for offsets.
struct UnflippedDot : SingleSteps {
  using Sum = I32;
  static LOWBIT_INLINE I32 broadcast(const std::byte* at) { return splat(load<int32_t>(at)); }
  static LOWBIT_INLINE I32 add(I32 sums, I32 a, I32 b) { return dot(sums, as<U8>(a), as<S8>(b)); }
};

template <typename Dot>
void multiply_row(const PanelJob& job) {
  using Sum = typename Dot::Sum;
  constexpr size_t kVectors = kRowPanels * kPanelVectors;
  constexpr size_t kEntryBytes = kBytes / (Dot::kWidens ? 2 : 1);
  Sum sums[kVectors];
  LOWBIT_UNROLL
  for (size_t v = 0; v < kVectors; ++v)
    sums[v] = load<Sum>(static_cast<const int32_t*>(job.initial_sums) + v * kLanes);
  const size_t panel_bytes = job.rows.steps * kPanelVectors * kEntryBytes;
  const std::byte* row = job.rows.base + *job.rows.offsets;
  const std::byte* weights = job.weights;
  for (const Run* run = job.rows.runs; run != job.rows.runs + job.rows.run_count; ++run) {
    const size_t end = run->offset + run->bytes;
    for (size_t at = run->offset; at < end;
         at += kStepBytes, weights += kPanelVectors * kEntryBytes) {
      const Sum left = Dot::broadcast(row + at);
      LOWBIT_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        const std::byte* entry =
            weights + v / kPanelVectors * panel_bytes + v % kPanelVectors * kEntryBytes;
        if constexpr (Dot::kWidens) {
          sums[v] = Dot::add(sums[v], left, Dot::widen(entry));
        } else {
          sums[v] = Dot::add(sums[v], left, load<Sum>(entry));
        }
      }
    }
  }

  alignas(kCacheLine) int32_t results[kVectors * kLanes];
  LOWBIT_UNROLL
  for (size_t v = 0; v < kVectors; ++v) store(results + v * kLanes, sums[v]);
  if (job.row_sums != nullptr) subtract_zero_points(job, {0, 1, results});
  SumBlock output = job.output;
  output.sums = results;
  output.rows = 1;
  job.stage->write(*job.stage, output);
}

}  // namespace
}  // namespace lowbit::kernels
