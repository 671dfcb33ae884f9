// MatMul, Gemm, MatMulInteger, QLinearMatMul and QGemm.
#include "nodes/matmul.h"

#include "graph/function.h"
#include "graph/matrix_traits.h"
#include "nodes/binary.h"
#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/formula.h"
#include "nodes/product.h"
#include "nodes/quantize.h"
#include "nodes/transpose.h"
#include "nodes/views.h"
#include "ops/fallback/matmul.h"
#include "ops/matmul/matmul.h"

namespace lowbit::nodes {
namespace {

using ops::BinaryFunction;

// NumPy's rule: a vector is a matrix of one row or column, which the result then lacks.
Shape product_shape(const Shape& a, const Shape& b) {
  require(!a.empty() && !b.empty(), "the shapes ", a, " and ", b, " cannot be multiplied");
  const int64_t depth = b[b.size() == 1 ? 0 : b.size() - 2];
  require(a.back() == depth || a.back() == kUnknown || depth == kUnknown, "the shapes ", a, " and ",
          b, " cannot be multiplied");
  const auto batch = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - std::min<ptrdiff_t>(2, std::ssize(shape)));
  };
  Shape shape = *broadcast_known(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

struct MatMulForm {
  bool is_transposed = false;  // The weights are [outputs, inputs].
  bool always_packs = false;   // The weights are a matrix that is packed even if it can change.
  float weight_factor = 1;
};

class MatMul final : public Product, public Computes, public MultipliesMatrices {
 public:
  explicit MatMul(DType output, MatMulForm form = {})
      : Product(output, form.weight_factor), form_(form) {}

  Function function(const Node& node) const override {
    const bool does_more = form_.is_transposed || has_fusions() || node.input(kBias);
    return is_float(node.input_type(kData).dtype) && !does_more ? Function::matmul
                                                                : Function::other;
  }

  bool takes_half_weights(const Node& node, size_t input) const override {
    return input == kWeights && node.input_type(kWeights).has_rank(2);
  }

  Binder prepare(const Node& node, const Values& values) const override {
    if (packs_weights(node)) return Product::prepare(node, values);
    return binder_of(ops::prepare_batched_matmul(
        {encoding(node, values, kDataScale), encoding(node, values, kWeightScale),
         encoding(node, values, kOutputScale), form_.is_transposed}));
  }

  std::optional<MatrixOperands> matrix_operands(const Node& node) const override {
    if (has_fusions() || node.input(kBias) ||
        (is_8_bit(node.input_type(kData).dtype) && node.output().type.dtype != DType::s32)) {
      return {};
    }
    return MatrixOperands{node.input(kData), node.input(kWeights), form_.is_transposed,
                          node.input(kDataZeroPoint), node.input(kWeightZeroPoint)};
  }

  bool absorb_transpose(const Node& node) override {
    if (packs_weights(node)) return false;
    form_.is_transposed = !form_.is_transposed;
    return true;
  }

 private:
  size_t batch_axes(size_t rank) const override { return rank - 1; }

  bool packs_weights(const Node& node) const override {
    return form_.always_packs ||
           (node.input_type(kWeights).has_rank(2) && is_fixed(node.input(kWeights)));
  }

  size_t channel_axis() const override { return form_.is_transposed ? 0 : 1; }

  std::optional<Shape> output_shape(const TensorType& data,
                                    const TensorType& weights) const override {
    if (!data.shape || !weights.shape) return {};
    Shape b = *weights.shape;
    if (form_.is_transposed && b.size() > 1) std::swap(b.back(), b[b.size() - 2]);
    return product_shape(*data.shape, b);
  }

  Tensor arrange(const Tensor& weights) const override {
    require(weights.rank() == 2, "the second input has shape ", weights.shape(),
            ", but must be a matrix");
    return form_.is_transposed ? weights : weights.permute({1, 0});
  }

  std::unique_ptr<ops::PreparedProduct> pack(const Tensor& arranged,
                                             const ops::ProductSpec& spec) const override {
    return ops::prepare_matmul(arranged, spec);
  }

  MatMulForm form_;
};

class FallbackMatMul final : public Op {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& a = node.input_type(0);
    const TensorType& b = node.input_type(1);
    if (!a.shape || !b.shape) return {{a.dtype}};
    return {{a.dtype, product_shape(*a.shape, *b.shape)}};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [type = node.writes().type](std::span<const Shape> shapes) {
      const Shape& a = shapes[0];
      const Shape& b = shapes[1];
      const Shape shape = product_shape(a, b);
      Binding binding{ops::fallback_matmul_step(type, a.size() == 1 ? Shape{1, a[0]} : a,
                                                b.size() == 1 ? Shape{b[0], 1} : b)};
      binding.step.output_shape = shape;
      return binding;
    };
  }
};

Value* multiply(Import& import, Value* a, Value* b, bool transpose_b) {
  using enum DType;
  check_type(a, {f32, f16, f64, s32, u32, s64, u64}, "the first input");
  check_same_type(a, b, "the second input");
  if (ops::is_vector_float(a->type.dtype)) {
    return import.add(import.make<MatMul>(a->type.dtype, MatMulForm{transpose_b}), {a, b});
  }
  if (transpose_b) b = import.add(transpose_op({1, 0}), {b});
  return import.add(import.make<FallbackMatMul>(), {a, b});
}

// Swaps the last two axes if asked to. A transpose that moves nothing still checks the rank, when
// that becomes known.
Value* gemm_operand(Import& import, Value* value, bool transpose, bool any_rank = false) {
  if (!transpose && (any_rank || value->type.has_rank(2))) return value;
  const auto rule = [=](size_t rank) {
    require(any_rank || rank == 2, "an input has rank ", rank, ", but must be a matrix");
    AxisOrder order = identity_order(rank);
    if (transpose && rank >= 2) std::swap(order[rank - 2], order[rank - 1]);
    return order;
  };
  return import.add(transpose_by(rule), {value});
}

Value* scaled(Import& import, Value* value, float factor) {
  if (factor == 1) return value;
  const DType type = value->type.dtype;
  const Tensor constant = ops::filled(type, {}, factor);
  require(is_float(type) || constant.item() == factor, "the factor ", factor, " is not ", type);
  return apply(import, BinaryFunction::multiply, value, import.constant(constant));
}

// Kernels take one scale and zero point for the rows, and for the columns of a matrix one each.
// Returns nothing for the other forms that ONNX allows.
std::optional<MatMulForm> kernel_form(const std::vector<Value*>& inputs) {
  const auto is_single = [&](size_t scale) {
    const auto has_one = [](const Value* value) {
      return !value || !value->type.shape || value->type.size() == 1;
    };
    return has_one(inputs[scale]) && has_one(inputs[scale + 1]);
  };
  if (!is_single(Product::kDataScale) || !is_single(Product::kOutputScale)) return {};
  if (is_single(Product::kWeightScale)) return MatMulForm{};
  if (inputs[Product::kWeights]->type.has_rank(2)) return MatMulForm{.always_packs = true};
  return {};
}

// A vector of the first operand's parameters has one for each row.
Value* along_rows(Import& import, Value* parameter) {
  if (!parameter || !parameter->type.has_rank(1) || parameter->type.size() == 1) return parameter;
  return import.add(unsqueeze_op(), {parameter, import.constant(ops::vector_tensor(Ints{1}))});
}

Value* minus(Import& import, Value* value, Value* zero_point) {
  check_same_type(value, zero_point, "a zero point");
  value = cast(import, value, DType::s32);
  if (zero_point == nullptr) return value;
  return apply_fitting(import, BinaryFunction::subtract, value,
                       cast(import, zero_point, DType::s32), "a zero point");
}

// Parameters broadcast against matrices. Makes one of each vector, and returns the axes that the
// product gains by that.
Ints promote_vectors(Import& import, std::vector<Value*>& inputs) {
  const Formula f(import);
  Ints added;
  for (const auto& [input, axis] : {std::pair{Product::kData, -2}, {Product::kWeights, -1}}) {
    if (!inputs[input]->type.has_rank(1)) continue;
    inputs[input] = f("Unsqueeze", {inputs[input], f.list({axis})});
    added.push_back(axis);
  }
  return added;
}

Value* without_axes(Import& import, Value* value, const Ints& axes) {
  const Formula f(import);
  return axes.empty() ? value : f("Squeeze", {value, f.list(axes)});
}

Value* sums_in_s32(Import& import, const std::vector<Value*>& inputs) {
  Value* a_zero_point = along_rows(import, inputs[Product::kDataZeroPoint]);
  Value* a = minus(import, inputs[Product::kData], a_zero_point);
  Value* b = minus(import, inputs[Product::kWeights], inputs[Product::kWeightZeroPoint]);
  return multiply(import, a, b, false);
}

}  // namespace

void import_matmul(Import& import) {
  import.set_output(0, matmul(import, import.input(0), import.input(1)));
}

Value* matmul(Import& import, Value* a, Value* b) { return multiply(import, a, b, false); }

// Passes fuse the scaling and the sum back into the product.
void import_gemm(Import& import) {
  Attributes& attributes = import.attributes;
  Value* a = gemm_operand(import, import.input(0), attributes.flag("transA"), import.opset() >= 29);
  Value* b = gemm_operand(import, import.input(1), false);
  Value* result = multiply(import, a, b, attributes.flag("transB"));
  result = scaled(import, result, attributes.real("alpha", 1));
  const float beta = attributes.real("beta", 1);
  if (Value* c = import.optional_input(2); c && beta != 0) {
    result = apply_fitting(import, BinaryFunction::add, result, scaled(import, c, beta), "C");
  }
  import.set_output(0, result);
}

Value* integer_matmul(Import& import, Value* a, Value* b, Value* a_zero_point,
                      Value* b_zero_point) {
  std::vector<Value*> inputs = integer_product_inputs(a, b, a_zero_point, b_zero_point);
  const std::optional<MatMulForm> form = kernel_form(inputs);
  if (form) return import.add(import.make<MatMul>(DType::s32, *form), inputs);
  const Ints added = promote_vectors(import, inputs);
  return without_axes(import, sums_in_s32(import, inputs), added);
}

void import_matmul_integer(Import& import) {
  import.set_output(0, integer_matmul(import, import.input(0), import.input(1),
                                      import.optional_input(2), import.optional_input(3)));
}

void import_qlinear_matmul(Import& import) {
  std::vector<Value*> inputs = qlinear_product_inputs(import, 6);
  const DType type = import.input(7)->type.dtype;
  const std::optional<MatMulForm> form = kernel_form(inputs);
  if (form) return import.emit(import.make<MatMul>(type, *form), inputs);

  // The output stage's own formula, an operator at a time.
  const Ints added = promote_vectors(import, inputs);
  const auto real = [&](Value* value) { return cast(import, value, DType::f32); };
  Value* factor = real(along_rows(import, inputs[Product::kDataScale]));
  factor = apply(import, BinaryFunction::multiply, factor, real(inputs[Product::kWeightScale]));
  factor = apply(import, BinaryFunction::divide, factor,
                 real(along_rows(import, inputs[Product::kOutputScale])));
  Value* levels = apply_fitting(import, BinaryFunction::multiply, real(sums_in_s32(import, inputs)),
                                factor, "the product of the scales");
  levels = without_axes(import, levels, added);
  if (import.input(7)->type.size() != 1) {
    fail(ErrorCode::unsupported, "the output must have one zero point");
  }
  import.emit(quantize_op(type),
              {levels, import.constant(ops::filled(DType::f32, {}, 1)), import.input(7)});
}

void import_qgemm(Import& import) {
  Attributes& attributes = import.attributes;
  std::vector<Value*> inputs = qlinear_product_inputs(import, 7);
  inputs[Product::kData] = gemm_operand(import, inputs[Product::kData], attributes.flag("transA"));
  inputs[Product::kWeights] = gemm_operand(import, inputs[Product::kWeights], false);
  inputs[Product::kBias] = import.optional_input(6);
  check_type(inputs[Product::kBias], {DType::s32}, "the bias");
  const Value* zero_point = inputs[Product::kOutputZeroPoint];
  const MatMulForm form{attributes.flag("transB"), true, attributes.real("alpha", 1)};
  import.emit(import.make<MatMul>(zero_point ? zero_point->type.dtype : DType::f32, form), inputs);
}

}  // namespace lowbit::nodes
