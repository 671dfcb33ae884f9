// The interface of a graph node's operator. Optional abilities, which passes ask for, are in
// graph/traits.h.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "graph/tensor_type.h"
#include "ops/step.h"

namespace lowbit::graph {

class Node;

/// What an operator needs of one input, and so when.
enum class Need : uint8_t {
  data,   ///< Its shape to bind, its elements to run.
  shape,  ///< Only its shape.
  value,  ///< Its elements, to prepare: weights, scales, axes, a target shape.
};

/// The inputs that an operator needs by value, under their input numbers; null for the others.
struct Values {
  std::vector<const Tensor*> tensors;

  const Tensor* operator[](size_t input) const {
    return input < tensors.size() ? tensors[input] : nullptr;
  }
};

inline constexpr uint32_t kFirstOperand = 1;
inline constexpr uint32_t kSecondOperand = 2;

/// A node bound to the shapes of its operands: the inputs that are present and not needed by value,
/// in order. `step.run` receives the same operands, and may throw if their elements are invalid.
struct Binding {
  ops::Step step;
  /// The shapes of the outputs after the first.
  std::vector<Shape> further_shapes = {};
  /// The output is the first operand's memory under another shape, and nothing runs.
  bool is_view = false;
  /// Bit `i` is set if the first output may be written over operand `i`, given equal type and size.
  uint32_t overwritable = 0;

  const Shape& shape(size_t output) const {
    return output == 0 ? step.output_shape : further_shapes[output - 1];
  }
};

/// A prepared node: a function that binds it to its operands' shapes. Many threads may call it at
/// once, and it must outlive its bindings.
using Binder = std::function<Binding(std::span<const Shape> operands)>;

class Op {
 public:
  Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  virtual ~Op() = default;

  /// Checks the input types and gives the outputs', with as much of their shapes as is certain.
  virtual std::vector<TensorType> infer(const Node& node) const = 0;

  virtual Need need(const Node& /*node*/, size_t /*input*/) const { return Need::data; }

  /// Whether this input may be an f16 or bf16 constant where the others are f32.
  virtual bool takes_half_weights(const Node& /*node*/, size_t /*input*/) const { return false; }

  /// True if it runs for the sake of its checks even when only the shape of its result is read.
  virtual bool always_runs() const { return false; }

  /// True if its results differ from run to run, so that it is never computed ahead.
  virtual bool is_random() const { return false; }

  /// True for a DequantizeLinear (DQ) node. Constant folding leaves it until the end, because a
  /// convolution or matrix product may still take the integer weights behind it.
  virtual bool is_folded_last() const { return false; }

  /// Called once constants are folded, to turn constant inputs into the form that passes read.
  virtual void simplify(Node& /*node*/) {}

  /// Does all the work that shapes do not affect. It is called once, at load, if all `values` are
  /// constants, and otherwise whenever they change. They are not valid after it returns.
  virtual Binder prepare(const Node& node, const Values& values) const = 0;
};

/// The binder of an operator from src/ops.
Binder binder_of(std::shared_ptr<const ops::Prepared> prepared, uint32_t overwritable = 0);

/// A step that keeps its operator alive, for one that can only be prepared once shapes are known.
ops::Step owning_step(std::shared_ptr<const ops::Prepared> prepared, std::span<const Shape> inputs);

Binding view_binding(Shape shape);

/// Runs a binding once, on this thread, into new tensors. Operands are contiguous, or null if only
/// their shape is needed.
std::vector<Tensor> evaluate(const Node& node, const Binding& binding,
                             std::span<const Tensor* const> operands);

}  // namespace lowbit::graph
