#include "nodes/embedding/embedding.h"

namespace lowbit::nodes {
namespace {

struct FusedRows {
  Tensor owner;
  ops::BagTable table;
};

class EmbeddingBag final : public Op {
 public:
  EmbeddingBag(const ops::BagSpec& spec, int64_t columns, MatrixReader read)
      : spec_(spec), columns_(columns), read_(std::move(read)) {}
  EmbeddingBag(const ops::BagSpec& spec, const std::shared_ptr<FusedRows>& rows)
      : spec_(spec),
        columns_(static_cast<int64_t>(rows->table.layout.columns)),
        fused_(rows, &rows->table) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_index_type(node.input(kBagIndices), "the indices");
    check_index_type(node.input(kBagOffsets), "the offsets");
    check_type(node.input(kBagWeights), {DType::f32}, "the weights");
    if (!read_) check_type(node.input(kBagTable), {DType::f32, DType::f16}, "the table");
    std::optional<Shape> shape = node.input_type(kBagIndices).shape;
    if (node.input(kBagOffsets)) {
      const int64_t count = node.input_type(kBagOffsets).dimension(0);
      shape = {count > 0 && spec_.has_last_offset ? count - 1 : count, columns_};
    } else if (shape) {
      require(!shape->empty(), "the indices are a scalar, but must have an axis");
      shape->back() = columns_;
    }
    return {{DType::f32, shape}};
  }

  Need need(const Node& /*node*/, size_t input) const override {
    return read_ && input >= kBagTable ? Need::value : Need::data;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    const auto type_of = [&](size_t input) {
      return node.input(input) ? std::optional(node.input_type(input).dtype) : std::nullopt;
    };
    Inputs inputs = {*type_of(kBagIndices), type_of(kBagOffsets),
                     node.input(kBagWeights) != nullptr, type_of(kBagTable).value_or(DType::u8),
                     fused_};
    if (read_) {
      const auto copy = std::make_shared<ops::AffineTable>(
          read_(*values[kBagTable], *values[kBagScales], values[kBagZeroPoints]));
      inputs.packed = {copy, &copy->table};
    }
    return [this, inputs](std::span<const Shape> shapes) { return Binding{bind(inputs, shapes)}; };
  }

 private:
  struct Inputs {
    DType indices;
    std::optional<DType> offsets;
    bool has_weights;
    DType table;
    std::shared_ptr<const ops::BagTable> packed;
  };

  ops::Step bind(const Inputs& inputs, std::span<const Shape> shapes) const {
    const size_t weights = inputs.offsets ? 2 : 1;
    const Shape output =
        ops::bag_output_shape(spec_, columns_, shapes[0], inputs.offsets ? &shapes[1] : nullptr,
                              inputs.has_weights ? &shapes[weights] : nullptr);
    require(inputs.packed || (shapes.back().size() == 2 && shapes.back()[1] == columns_),
            "the table has shape ", shapes.back(), ", but must have ", columns_, " columns");
    const ops::BagTable table =
        inputs.packed ? *inputs.packed
                      : ops::float_table(inputs.table, nullptr, shapes.back()[0], columns_);
    ops::BagOperands shaped = {
        .indices = {inputs.indices, nullptr, static_cast<size_t>(element_count(shapes[0]))},
        .bags = static_cast<size_t>(element_count(output) / columns_),
        .output_stride = columns_ * ptrdiff_t{sizeof(float)}};
    if (inputs.offsets)
      shaped.offsets = {*inputs.offsets, nullptr, static_cast<size_t>(shapes[1][0])};
    const kernels::Table& kernels = kernels::active();
    const auto run = [=, this, &kernels](const ops::Buffers& buffers, Executor& executor) {
      ops::BagTable rows = table;
      if (!inputs.packed) rows.data = static_cast<const std::byte*>(buffers.inputs.back());
      ops::BagOperands operands = shaped;
      operands.indices.data = buffers.inputs[0];
      if (inputs.offsets) operands.offsets->data = buffers.inputs[1];
      if (inputs.has_weights) operands.weights = static_cast<const float*>(buffers.inputs[weights]);
      operands.output = buffers.outputs[0];
      ops::run_bags(rows, spec_, operands, executor, kernels);
    };
    return {.output_shape = output,
            .kernel = text(inputs.packed ? "quantized-" : "", "embedding-bag/", kernels.isa),
            .operations = static_cast<double>(shaped.indices.count) * static_cast<double>(columns_),
            .run = run};
  }

  ops::BagSpec spec_;
  int64_t columns_;
  MatrixReader read_;
  std::shared_ptr<const ops::BagTable> fused_;
};

}  // namespace

NewOp embedding_bag_op(const ops::BagSpec& spec, int64_t columns, MatrixReader read) {
  require(columns > 0, "the table has no columns");
  return named("EmbeddingBag", make_op<EmbeddingBag>(spec, columns, std::move(read)));
}

NewOp fused_embedding_bag_op(const ops::BagSpec& spec, const Tensor& rows, int bits) {
  const auto held = std::make_shared<FusedRows>(FusedRows{rows, ops::table_view(rows, bits)});
  return named("EmbeddingBag", make_op<EmbeddingBag>(spec, held));
}

}  // namespace lowbit::nodes
