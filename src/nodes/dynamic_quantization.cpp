// Quantization whose scales are found in each run, and the products that take its results.
#include "nodes/dynamic_quantization.h"

#include "graph/equivalence.h"
#include "nodes/binary.h"
#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/matmul.h"
#include "nodes/product_numbers.h"
#include "ops/matmul/dynamic_matmul.h"
#include "ops/quantize/dynamic_quantization.h"

namespace lowbit::nodes {
namespace {

using ops::BinaryFunction;

class DynamicQuantize final : public Op, public Comparable {
 public:
  bool equals(const Op& /*other*/) const override { return true; }

  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::f32}, "the input");
    return {{DType::u8, node.input_type(0).shape}, {DType::f32, Shape{}}, {DType::u8, Shape{}}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [prepared =
                std::shared_ptr(ops::prepare_dynamic_quantize())](std::span<const Shape> shapes) {
      return Binding{.step = prepared->reshape(shapes), .further_shapes = {Shape{}, Shape{}}};
    };
  }
};

class RowQuantize final : public Op, public QuantizesRows {
 public:
  explicit RowQuantize(ops::RowQuantizeSpec spec) : spec_(std::move(spec)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    return {{node.output_encoding ? node.output_encoding->type : spec_.output, shape},
            {DType::f32, shape ? std::optional(scales_shape(*shape)) : std::nullopt}};
  }

  // The levels may have changed from s8 to u8 since the node was made.
  Binder prepare(const Node& node, const Values& /*values*/) const override {
    ops::RowQuantizeSpec spec = spec_;
    spec.output = node.writes().type;
    return [prepared = std::shared_ptr(ops::prepare_row_quantize(std::move(spec)))](
               std::span<const Shape> shapes) {
      return Binding{.step = prepared->reshape(shapes),
                     .further_shapes = {scales_shape(shapes[0])}};
    };
  }

 private:
  static Shape scales_shape(Shape shape) {
    if (!shape.empty()) shape.back() = 1;
    return shape;
  }

  ops::RowQuantizeSpec spec_;
};

class IntegerRowProduct : public RowProduct {
 public:
  explicit IntegerRowProduct(const Shape& weights)
      : RowProduct(DType::f32, weights[0], weights[1]) {}

 protected:
  ops::DynamicMatMulSpec spec_of(const Node& node, const Values& values,
                                 const ops::Epilogue& epilogue) const {
    const Tensor* zero_points = values[kWeightZeroPoint];
    return {node.input_type(kData).dtype,
            ops::elements_as<float>(per_channel(*values[kWeightScale], channels(), "weight scale")),
            zero_points ? ops::elements_as<int32_t>(
                              per_channel(*zero_points, channels(), "weight zero point"))
                        : std::vector{0},
            epilogue};
  }
};

class DynamicMatMul final : public IntegerRowProduct {
 public:
  using IntegerRowProduct::IntegerRowProduct;

 private:
  std::unique_ptr<ops::Prepared> pack(const Node& node, const Values& values,
                                      const ops::Epilogue& epilogue) const override {
    return ops::prepare_dynamic_matmul(values[kWeights]->permute({1, 0}),
                                       spec_of(node, values, epilogue));
  }
};

class ScaledRowsMatMul final : public IntegerRowProduct {
 public:
  using IntegerRowProduct::IntegerRowProduct;

 private:
  std::unique_ptr<ops::Prepared> pack(const Node& node, const Values& values,
                                      const ops::Epilogue& epilogue) const override {
    ops::ScaledRowsMatMulSpec spec = {spec_of(node, values, epilogue),
                                      node.reads(kData).zero_point};
    if (values[kSideWeights]) spec.side_weights = *values[kSideWeights];
    return ops::prepare_scaled_rows_matmul(values[kWeights]->permute({1, 0}), spec);
  }
};

// A pass fuses these nodes again.
void emit_scaled_sums(Import& import, Value* sums, Value* data_scale, Value* weight_scale,
                      Value* bias) {
  using enum DType;
  check_type(data_scale, {f32, f16}, "the input's scale");
  check_same_type(data_scale, weight_scale, "the weights' scale");
  check_same_type(data_scale, bias, "the bias");
  const auto real = [&](Value* value) { return cast(import, value, f32); };
  Value* factor = apply(import, BinaryFunction::multiply, real(data_scale), real(weight_scale));
  Value* result = apply(import, BinaryFunction::multiply, real(sums), factor);
  if (bias != nullptr) {
    result = apply_fitting(import, BinaryFunction::add, result, real(bias), "the bias");
  }
  import.set_output(0, cast(import, result, data_scale->type.dtype));
}

}  // namespace

std::unique_ptr<Op> dynamic_matmul_op(const Shape& weights) {
  return std::make_unique<DynamicMatMul>(weights);
}

std::unique_ptr<Op> row_quantize_op(ops::RowQuantizeSpec spec) {
  return std::make_unique<RowQuantize>(std::move(spec));
}

std::unique_ptr<Op> scaled_rows_matmul_op(const Shape& weights) {
  return std::make_unique<ScaledRowsMatMul>(weights);
}

void import_dynamic_quantize_linear(Import& import) {
  import.emit(import.make<DynamicQuantize>(), {import.input(0)});
}

void import_dynamic_quantize_matmul(Import& import) {
  const Node& quantize =
      *import
           .add({"DynamicQuantizeLinear", std::make_unique<DynamicQuantize>()}, {import.input(0)})
           ->producer;
  Value* sums = integer_matmul(import, &quantize.output(0), import.input(1), &quantize.output(2),
                               import.optional_input(3));
  emit_scaled_sums(import, sums, &quantize.output(1), import.input(2), import.optional_input(4));
}

void import_matmul_integer_to_float(Import& import) {
  Value* sums = integer_matmul(import, import.input(0), import.input(1), import.optional_input(4),
                               import.optional_input(5));
  emit_scaled_sums(import, sums, import.input(2), import.input(3), import.optional_input(6));
}

}  // namespace lowbit::nodes
