// Embedding bags, over each form of table.
#include "builder/call.h"
#include "nodes/embedding/embedding.h"

namespace lowbit {
namespace builder {
namespace {

ops::BagSpec bag_spec(const BagOptions& options, int64_t rows) {
  require(options.mode != Reduce::min, "the mode must be sum, mean or max");
  require(!options.weights || options.mode == Reduce::sum, "weights need the mode sum");
  require(options.offsets || !options.include_last_offset, "include_last_offset needs offsets");
  ops::BagSpec spec = {.has_last_offset = options.include_last_offset};
  if (options.mode == Reduce::mean) spec.mode = ops::BagMode::mean;
  if (options.mode == Reduce::max) spec.mode = ops::BagMode::max;
  if (const std::optional<int64_t> index = options.padding_index) {
    require(rows == graph::kUnknown ? *index >= 0 : *index >= -rows && *index < rows,
            "the padding index ", *index, " is out of range for the table");
    spec.padding = *index < 0 ? *index + rows : *index;
  }
  return spec;
}

// Also sets the inputs that the table takes.
graph::NewOp bag_op(Call& g, Value table, const BagOptions& options, Terms& inputs) {
  const Entry& entry = g.entry(table, "the table");
  const graph::TensorType type = entry.type();
  const int64_t columns = type.dimension(1);
  require(type.has_rank(2) && columns > 0,
          "the table must be a matrix with rows of a fixed length");
  const ops::BagSpec spec = bag_spec(options, type.dimension(0));
  if (options.bits != 0 || (type.dtype == DType::u8 && !entry.is_quantized())) {
    require(entry.constant && !entry.is_quantized(), "fused rows must be a plain constant");
    return nodes::fused_embedding_bag_op(spec, entry.constant->contiguous(), options.bits);
  }
  if (entry.constant && entry.is_quantized() && bit_width(type.dtype) <= 8 && type.size() > 0) {
    const QuantizedTerms parts = g.parts(entry);
    const nodes::MatrixReader read = nodes::dequantize_reader(parts.spread, /*transpose=*/false);
    if (parts.matrix(read).tile_columns > 1) {
      inputs.insert(inputs.end(), {parts.levels, parts.scales, parts.zero_points});
      return nodes::embedding_bag_op(spec, columns, read);
    }
  }
  inputs.push_back(type.dtype == DType::f16 ? g.plain(table) : g.f32(table, "the table"));
  return nodes::embedding_bag_op(spec, columns);
}

}  // namespace
}  // namespace builder

Value GraphBuilder::embedding_bag(Value table, Value indices, const BagOptions& options) {
  return state_->call("EmbeddingBag", [&](builder::Call& g) {
    builder::Terms inputs = {g.real(indices, "the indices"),
                             g.optional_real(options.offsets, "the offsets"),
                             g.optional_real(options.weights, "the weights")};
    graph::NewOp op = builder::bag_op(g, table, options, inputs);
    return g.record(g.add(std::move(op), inputs));
  });
}

}  // namespace lowbit
