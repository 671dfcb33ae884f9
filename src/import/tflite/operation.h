// What the importer of an operator works with.
//
// A quantized operator is imported as the float operator between DQ and Q nodes, which the passes
// then lower to integers. One that only moves elements takes them as they are stored.
#pragma once

#include "builder/terms.h"
#include "import/tflite/scope.h"
#include "nodes/checks.h"

namespace lowbit::tflite {

using namespace terms;  // NOLINT(google-build-using-namespace): importers are written in these.

/// Which part of complex inputs and outputs `stored` and `set` mean.
enum class Part : uint8_t { real, imaginary };

class Operation : public Builder {
 public:
  Operation(Scope& scope, const OperatorInfo& info, const Origin& origin, Part part)
      : Builder(scope.graph(), origin),
        options(info.options),
        scope_(scope),
        info_(info),
        part_(part) {}

  const Table& options;

  Scope& scope() const { return scope_; }
  Views& views() const { return scope_.context().views; }
  /// Throws in a branch or a loop.
  Variables& variables() const;
  const OperatorInfo& info() const { return info_; }
  std::vector<std::byte> custom_options() const;

  size_t input_count() const { return info_.inputs.size(); }
  size_t output_count() const { return info_.outputs.size(); }
  bool has_input(size_t input) const { return input < input_count() && info_.inputs[input] >= 0; }
  /// These and all that follow throw if there is no such input or output.
  const TensorInfo& input_info(size_t input) const;
  const TensorInfo& output_info(size_t output = 0) const;
  Slot& slot(size_t input) const;

  /// The elements as they are stored, even if several share a byte.
  Value* packed(size_t input) const;
  /// The same with at least a byte for each.
  Value* stored(size_t input);
  /// The numbers that they stand for: f32 if they are quantized or 16-bit floats.
  Value* real(size_t input);
  /// The same, and throws unless that is f32.
  Value* floats(size_t input);
  /// Indices or sizes, in s64 and as a constant if they can be known now.
  Value* indices(size_t input);
  /// The same as a vector.
  Value* list(size_t input);
  /// Both throw `unsupported` unless the input is constant.
  Ints integers(size_t input);
  int64_t integer(size_t input);

  /// Both are what the graph makes certain, or else what the file declares.
  size_t rank(size_t input) const;
  int64_t size(size_t input, int64_t axis) const;

  void set(Value* stored, size_t output = 0);
  /// Quantizes or rounds the result as the output asks.
  void set_real(Value* real, size_t output = 0);
  void set_slot(const Slot& slot, size_t output = 0);

  /// Applies the fused activation that this field of the options names.
  Value* activated(Value* result, int field);

 private:
  Slot& result(size_t output);

  Scope& scope_;
  const OperatorInfo& info_;
  Part part_;
};

/// A DQ node. `quantization` need not be that of a tensor of the file.
Value* dequantized(Builder& g, Value* levels, const Quantization& quantization);
Value* quantized(Builder& g, Value* real, DType type, const Quantization& quantization);

enum FusedActivation : uint8_t {
  kNoActivation,
  kReluActivation,
  kReluToOneActivation,
  kRelu6Activation,
  kTanhActivation
};
/// Applies one of those, and throws for any other number.
Value* activation(Builder& g, Value* x, int function);
Value* clamped(Builder& g, Value* x, double low, double high);

/// Throws `unsupported` unless `value` can be computed now. `role` names it in the error.
const Tensor& constant_of(Value* value, std::string_view role);

}  // namespace lowbit::tflite
