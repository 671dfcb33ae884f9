// What an operator's importer sees of one node of a model, and how it adds nodes for it.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "graph/graph.h"
#include "graph/traits.h"
#include "nodes/half_values.h"

namespace lowbit::nodes {

using namespace graph;  // NOLINT(google-build-using-namespace): every node is written in its terms.

class Import {
 public:
  /// `inputs` has null for those left out; `wanted` tells which outputs something reads.
  Import(HalfValues& halves, Origin origin, int64_t opset, std::vector<Value*> inputs,
         std::vector<bool> wanted);

  Attributes attributes;

  /// The version of the operator's domain that the model imports.
  int64_t opset() const { return opset_; }

  size_t input_count() const { return inputs_.size(); }
  /// Throws if the input is left out.
  Value* input(size_t index);
  Value* optional_input(size_t index);

  size_t output_count() const { return wanted_.size(); }
  bool wants_output(size_t index) const { return index < wanted_.size() && wanted_[index]; }
  void set_output(size_t index, Value* value);

  Value* constant(const Tensor& tensor) { return graph_.add_constant(tensor); }
  /// As in `HalfValues`.
  Value* widen(Value* value) { return halves_.widen(origin_, value); }
  /// Adds a node and returns its first output.
  Value* add(NewOp op, const std::vector<Value*>& inputs);
  /// Labels an operator with the name that the model uses.
  template <typename T, typename... Arguments>
  NewOp make(Arguments&&... arguments) const {
    return {origin_.op, std::make_unique<T>(std::forward<Arguments>(arguments)...)};
  }
  /// Adds a node whose outputs are those of the model's node.
  void emit(NewOp op, const std::vector<Value*>& inputs);

  /// The import of another operator, with one output, as a part of this node.
  Import part(std::string_view op, int64_t opset, std::vector<Value*> inputs);

  /// The outputs. Throws if an attribute, an input or a wanted output was passed over.
  std::vector<Value*> finish();

 private:
  HalfValues& halves_;
  Graph& graph_;
  Origin origin_;
  int64_t opset_;
  std::vector<Value*> inputs_;
  std::vector<bool> read_;
  std::vector<bool> wanted_;
  std::vector<Value*> outputs_;
};

using Importer = void (*)(Import&);

/// Null if the operator is not supported. The default domain is "".
Importer find_importer(std::string_view domain, std::string_view op);

/// The element type with this number in ONNX's TensorProto.DataType. Throws if there is none.
DType dtype_from_onnx(int64_t code);

}  // namespace lowbit::nodes
