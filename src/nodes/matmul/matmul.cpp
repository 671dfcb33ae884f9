#include "nodes/matmul/matmul.h"

#include "graph/function.h"
#include "nodes/copy/copy.h"
#include "nodes/fallback/fallback.h"
#include "ops/matmul/matmul.h"

namespace lowbit::nodes {
namespace {

class MatMul final : public Product, public Computes {
 public:
  MatMul(DType output, MatMulForm form) : Product(output, form.weight_factor), form_(form) {}

  Function function(const Node& node) const override {
    const bool does_more = form_.is_transposed || has_fusions() || node.input(kBias);
    return is_float(node.input_type(kData).dtype) && !does_more ? Function::matmul
                                                                : Function::other;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    if (packs_weights(node)) return Product::prepare(node, values);
    ops::BatchedMatMulSpec spec = {encoding(node, values, kDataScale),
                                   encoding(node, values, kWeightScale),
                                   encoding(node, values, kOutputScale), form_.is_transposed};
    spec.b.scale *= take_sign(spec.a, spec.output);
    return binder_of(ops::prepare_batched_matmul(spec));
  }

  std::optional<MatrixOperands> matrix_operands(const Node& node) const {
    if (has_fusions() || node.input(kBias) ||
        (is_8_bit(node.input_type(kData).dtype) && node.output().type.dtype != DType::s32)) {
      return {};
    }
    return MatrixOperands{node.input(kData), node.input(kWeights), form_.is_transposed,
                          node.input(kDataZeroPoint), node.input(kWeightZeroPoint)};
  }

  bool absorb_transpose(const Node& node) {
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

  std::unique_ptr<ops::PreparedProduct> pack(const Values& values,
                                             ops::ProductSpec spec) const override {
    const Tensor& weights = *values[kWeights];
    require(weights.rank() == 2, "the second input has shape ", weights.shape(),
            ", but must be a matrix");
    return ops::prepare_matmul(form_.is_transposed ? weights : weights.permute({1, 0}), spec);
  }

  MatMulForm form_;
};

}  // namespace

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

Value* matmul(Builder& g, Value* a, Value* b, bool transpose_b) {
  using enum DType;
  check_type(a, {f32, f16, f64, s32, u32, s64, u64}, "the first input");
  check_same_type(a, b, "the second input");
  if (ops::is_vector_float(a->type.dtype)) {
    return g.add(make_op<MatMul>(a->type.dtype, MatMulForm{transpose_b}), {a, b});
  }
  if (transpose_b) b = g.add(transpose_op({1, 0}), {b});
  return g.add(fallback_matmul_op(), {a, b});
}

NewOp matmul_op(DType output, MatMulForm form) { return make_op<MatMul>(output, form); }

std::optional<MatrixOperands> matrix_operands(const Node* node) {
  const auto* product = op_as<MatMul>(node);
  return product ? product->matrix_operands(*node) : std::nullopt;
}

bool absorb_transpose(const Node& node) {
  auto* product = op_as<MatMul>(&node);
  return product && product->absorb_transpose(node);
}

}  // namespace lowbit::nodes
