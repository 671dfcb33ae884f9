// What an operator's importer sees of one node of a model, and how it adds nodes for it.
#pragma once

#include <string_view>
#include <vector>

#include "import/onnx/attributes.h"
#include "nodes/checks.h"
#include "nodes/half_values.h"

namespace lowbit::onnx {

using namespace nodes;  // NOLINT(google-build-using-namespace): importers are written in its terms.

/// How an importer gets inputs of the types that are only ways to store values. Its outputs are
/// turned back into the types that the model gives them.
enum class Inputs : uint8_t {
  computed,   ///< f16 and bf16 as f32. It must not be given both a narrow type and its wide one.
  mixed,      ///< The same, but its inputs may be of several float types.
  combined,   ///< As `computed`, and integers of 4 and 2 bits as bytes.
  copied,     ///< Those integers as bytes; f16 and bf16 as f32 only to pass on an unrounded result.
  viewed,     ///< f16 and bf16 as for `copied`, and the rest as they are.
  as_stored,  ///< All as they are.
  any_kind,   ///< The same, and they may be sequences and optionals, which all the others refuse.
};

class Import : public Builder {
 public:
  /// In place of `typed_like`, for statistics that are f32 whatever the inputs are.
  static constexpr size_t kStaysWide = ~size_t{0};

  /// `inputs` has null for those left out; `wanted` tells which outputs something reads.
  Import(HalfValues& halves, Origin origin, int64_t opset, std::vector<Value*> inputs,
         std::vector<bool> wanted, Inputs treatment);

  Attributes attributes;
  /// Counts the model's random nodes, so that each draws from a stream of its own.
  uint32_t* random_nodes = nullptr;

  /// The version of the operator's domain that the model imports.
  int64_t opset() const { return opset_; }

  size_t input_count() const { return inputs_.size(); }
  /// Throws if the input is left out.
  Value* input(size_t index);
  Value* optional_input(size_t index);
  /// At least one, and none left out.
  std::vector<Value*> all_inputs();
  /// A list that is the attribute `name` before opset `since`, and input `index` from then on. Null
  /// if it is left out.
  Value* list_argument(std::string_view name, int64_t since, size_t index);
  /// An f16 or bf16 value in f32, and any other as it is.
  Value* widen(Value* value) { return halves_.widen(origin(), value); }
  /// An f32 result as `type`, which later nodes read unrounded.
  Value* narrow(Value* result, DType type) { return halves_.narrow(origin(), result, type); }

  size_t output_count() const { return wanted_.size(); }
  bool wants_output(size_t index) const { return index < wanted_.size() && wanted_[index]; }
  /// If the input `typed_like` was widened, the output goes back to its type.
  void set_output(size_t index, Value* value, size_t typed_like = 0);

  /// Adds a node under the name that the model has for the operator.
  Node& add_named(NewOp op, const std::vector<Value*>& inputs);
  /// Adds such a node, whose outputs are those of the model's node.
  void emit(NewOp op, const std::vector<Value*>& inputs, size_t typed_like = 0);

  /// The import of another operator, with one output, as a part of this node.
  Import part(std::string_view op, int64_t opset, std::vector<Value*> inputs);

  /// The outputs. Throws if an attribute, an input or a wanted output was passed over.
  std::vector<Value*> finish();

 private:
  void widen_inputs(Inputs treatment);

  HalfValues& halves_;
  int64_t opset_;
  std::vector<Value*> inputs_;
  std::vector<std::optional<DType>> stored_types_;  // Of the inputs that were widened.
  std::vector<bool> read_;
  std::vector<bool> wanted_;
  std::vector<Value*> outputs_;
};

inline constexpr std::string_view kMicrosoft = "com.microsoft";

struct Operator {
  std::string_view domain;  ///< ONNX's own is "".
  std::string_view name;
  void (*import)(Import&);
  Inputs inputs = Inputs::computed;
};

/// Null if the operator is not supported.
const Operator* find_operator(std::string_view domain, std::string_view name);

/// Throws if the input is there and is a sequence or an optional.
void check_tensor(const Value* input);

/// The element type that an attribute names; absent if it is left out or 0.
std::optional<DType> read_type(Import& import, std::string_view name);

/// The element type with this number in ONNX's TensorProto.DataType. Throws if there is none.
DType dtype_from_onnx(int64_t code);

}  // namespace lowbit::onnx
