// The life cycle that all operators share: prepare once, reshape for each input shape, run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "lowbit/executor.h"
#include "lowbit/tensor.h"

namespace lowbit::ops {

/// The scratch memory of a step: one part that its threads share, then one part for each thread.
struct WorkspaceLayout {
  size_t shared = 0;
  size_t per_thread = 0;

  size_t size(int threads) const {
    return checked_add(round_up(shared, kAlignment),
                       checked_mul(round_up(per_thread, kAlignment), static_cast<size_t>(threads)));
  }
  /// For use inside tasks, which must not throw: `size` has checked the arithmetic.
  std::byte* thread_part(std::byte* workspace, int thread) const noexcept {
    const size_t lines = ceil_div(shared, kAlignment) +
                         ceil_div(per_thread, kAlignment) * static_cast<size_t>(thread);
    return workspace + lines * kAlignment;
  }
};

/// What decides the numbers of a random operator, besides the node itself.
struct Draw {
  uint64_t seed = 0;  ///< The session's.
  uint64_t run = 0;   ///< How many runs the session began before this one.
  uint64_t pass = 0;  ///< How often the node's graph, if it is a body, has run within this run.
};

/// Inputs and outputs are row-major without gaps, and aligned to their element size only. The
/// workspace is aligned to `kAlignment`, and its contents are unspecified.
struct Buffers {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  std::byte* workspace = nullptr;
  const Draw* draw = nullptr;  ///< Set in a model's run.
};

struct RowRule;

/// An operator bound to its input shapes. It may refer to the `Prepared` that made it. `run`
/// allocates nothing, and many threads may call it at once.
struct Step {
  Shape output_shape;
  std::string kernel;     ///< Algorithm and back end, such as "gemm/avx2".
  double operations = 0;  ///< A multiply-add counts as two.
  WorkspaceLayout workspace = {};
  std::function<void(const Buffers&, Executor&)> run;
  /// Set if the step can also compute a few rows of an image at a time; see ops/conv/strips.h.
  std::shared_ptr<const RowRule> rows = {};
  /// `run` refuses indices that are out of range, so it is called even if the output is empty.
  bool checks_indices = false;
};

/// An operator with its options checked and its weights packed; immutable.
class Prepared {
 public:
  Prepared() = default;
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;
  virtual ~Prepared() = default;

  /// Throws if the shapes do not suit the operator.
  virtual Step reshape(std::span<const Shape> inputs) const = 0;
};

}  // namespace lowbit::ops
