// An exported decoder computes its shapes, masks and positions from the lengths of its inputs, and
// every exporter does so in its own way. Instead of matching those ways, a trial evaluates them for
// one step: all that does not depend on the tokens or on what the cache holds.
#pragma once

#include <functional>
#include <span>

#include "passes/passes.h"

namespace lowbit::passes {

/// What an exported decoder takes at one of its inputs.
enum class Feed : uint8_t { tokens, mask, positions, cache, one, zero };

struct StepLength {
  int64_t past;
  int64_t tokens;

  int64_t total() const { return past + tokens; }
};

class Trial {
 public:
  /// For one sequence with no padding. Throws if the graph cannot do that step.
  Trial(Graph& graph, std::span<const Feed> feeds, StepLength step);

  /// Null unless the value is a constant or was evaluated.
  const Tensor* tensor(const Value* value) const;
  /// Null unless every size is known.
  const Shape* find_shape(const Value* value) const;
  /// The same, but it throws.
  const Shape& shape(const Value* value) const;
  /// Throws unless all the inputs that `node` needs by value were evaluated.
  Values values(const Node& node) const;

  /// Runs a node that has no weights. `given` stands in for its leading inputs.
  Tensor replay(const Node& node, std::span<const Tensor> given) const;

  StepLength length;
  /// Of the Ifs that were evaluated, in order.
  std::vector<bool> conditions;

 private:
  struct Sample {
    TensorType type;
    std::optional<Tensor> tensor;
  };
  class Sweep;

  std::vector<Sample> samples_;  // By the values' ids.
};

/// A few trials that tell constants, positions and masks apart.
class Trials {
 public:
  /// The context is as long as the graph can do, up to `context_length`, or for 0 `kDefaultLength`.
  Trials(Graph& graph, std::span<const Feed> feeds, int64_t context_length);

  static constexpr int64_t kDefaultLength = 131072;

  const Trial& prompt() const { return all_[0]; }  ///< The first three tokens.
  const Trial& token() const { return all_[1]; }   ///< One token after a few.
  /// The end of a full context. It has the last two tokens, or the trial before it has the first of
  /// those.
  const Trial& end() const { return all_.back(); }
  std::span<const Trial> all() const { return all_; }

  int64_t context_length() const { return end().length.total(); }
  /// If not 0, the graph takes other branches for a longer sequence.
  int64_t short_length() const { return short_length_; }

  bool is_evaluated(const Value* value) const;
  /// Null unless the value is the same in all.
  const Tensor* invariant(const Value* value) const;
  /// If the value is each new token's position plus a number, that number.
  std::optional<int64_t> position_offset(const Value* value) const;

 private:
  std::vector<Trial> all_;
  int64_t short_length_ = 0;
};

/// Whether two contiguous tensors have the same type, shape and bytes.
bool are_identical(const Tensor& a, const Tensor& b);

/// A new tensor of `type` whose element `i` is `element(i)`.
Tensor tabulated(DType type, const Shape& shape, const std::function<int64_t(int64_t)>& element);

/// The value that `value` is a cast of, or else itself.
const Value* before_casts(const Value* value);

}  // namespace lowbit::passes
