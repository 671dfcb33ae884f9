// One call of a `GraphBuilder`: from handles to the terms that nodes read, and back.
//
// Nodes compute on real numbers. So a quantized operand gets a DQ node and a quantized result a Q
// node, and the passes lower the three to an integer operator, as they do for a file.
#pragma once

#include "builder/state.h"
#include "builder/terms.h"
#include "nodes/quantize/quantize.h"

namespace lowbit::builder {

/// The inputs of a DQ node.
struct QuantizedTerms {
  Term levels;
  Term scales;
  Term zero_points;
  nodes::Spread spread = {};

  /// For a constant.
  ops::QuantizedMatrix matrix(const nodes::MatrixReader& read) const {
    return read(*levels->constant, *scales->constant, &*zero_points->constant);
  }
};

class Call : public graph::Builder {
 public:
  Call(State& state, const graph::Origin& origin);

  State& state() const { return state_; }
  nodes::HalfValues& halves() const { return scope_.halves; }

  // `role` names an operand in errors.

  const Entry& entry(Value value, std::string_view role = kInput) const {
    return state_.entry(value, role);
  }
  /// Dequantized if it is quantized, and otherwise as it is stored. It may be a sequence.
  Term plain(Value value, std::string_view role = kInput);
  /// The same as a tensor to compute on, with f16 and bf16 as f32.
  Term real(Value value, std::string_view role = kInput);
  /// Null if the value is left out.
  Term optional_real(Value value, std::string_view role);
  /// The same as `real`, but throws unless that is f32.
  Term f32(Value value, std::string_view role = kInput);
  /// Of s32 or s64, as `type`.
  Term indices(Value value, DType type, std::string_view role);
  /// For an operator that only moves elements: as they are stored, if all are stored alike.
  Terms movable(const std::vector<Value>& values);
  QuantizedTerms parts(const Entry& quantized);
  Term dequantized(const QuantizedTerms& parts);
  /// For a constant that no handle stands for.
  Term dequantized(const Tensor& tensor);

  /// A handle to `term` as it is. Throws now if a new node can be seen not to work.
  Value record(Term term, std::optional<Encoding> encoding = {});
  std::vector<Value> record(const Terms& terms);
  /// A handle to a computed result, which is of 16 bits if `like` is.
  Value finish(Term result, Value like, const ResultOptions& options = {});
  /// The same for elements that were moved, which keep the encoding that all of `sources` have.
  Value finish_moved(Term result, const std::vector<Value>& sources);

 private:
  static constexpr std::string_view kInput = "the input";

  QuantizedTerms with_parameters(Term levels, const QuantParams& params);
  bool are_alike(const std::vector<Value>& values) const;
  Term clamped(Term x, const ResultOptions& options);
  void check_new_nodes(Term result);

  State& state_;
  Scope& scope_;
  size_t first_new_value_;
  std::unordered_map<const void*, Term> checked_;
};

/// Throws unless it describes integers that stand for real numbers.
void check_quantized(const Encoding& encoding);

/// Throws if the rank is not known.
size_t rank_of(Term x);

/// Throws if both sizes are known, and differ.
void check_size(int64_t size, int64_t expected, std::string_view what);

}  // namespace lowbit::builder
