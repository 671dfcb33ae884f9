// No operator computes in 16 bits or moves packed integers. Their importers see f32 and bytes
// instead, between casts.
#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// The casts around one node of a model.
class Widening {
 public:
  /// Replaces those `inputs` that the operator cannot take as they are stored.
  Widening(HalfValues& halves, Origin origin, std::vector<Value*>& inputs);

  /// The importer's outputs, in the types that the model gives them.
  std::vector<Value*> narrow(std::vector<Value*> outputs) const;

 private:
  Value* cast(Value* value, DType type) const;
  /// The input whose type an output has; absent for one that stays wide.
  std::optional<size_t> typed_like(size_t output) const;

  HalfValues& halves_;
  Origin origin_;
  std::vector<std::optional<DType>> stored_;  ///< For each input that was widened.
  bool has_past_state_ = false;
};

}  // namespace lowbit::nodes
