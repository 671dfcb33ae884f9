#include "ops/embedding/quantized_gather.h"
#include "graph/line_wise.h"
#include "nodes/embedding/embedding.h"

namespace lowbit::nodes {
namespace {

class QuantizedGather final : public ParameterizedOp, public LineWise {
 public:
  QuantizedGather(DType type, int64_t columns, MatrixReader read)
      : type_(type), columns_(columns), read_(std::move(read)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_index_type(node.input(0), "the indices");
    std::optional<Shape> shape = node.input_type(0).shape;
    if (shape) shape->push_back(columns_);
    return {{type_, shape}};
  }

  const MatrixReader& reader() const { return read_; }
  bool always_runs() const override { return true; }
  size_t mixed_axes(size_t /*rank*/) const override { return 0; }

  Binder prepare(const Node& node, const Values& values) const override {
    return binder_of(ops::prepare_quantized_gather(read_(*values[1], *values[2], values[3]),
                                                   node.input_type(0).dtype, type_));
  }

 private:
  DType type_;
  int64_t columns_;
  MatrixReader read_;
};

}  // namespace

std::unique_ptr<Op> quantized_gather_op(DType type, int64_t columns, MatrixReader read) {
  return std::make_unique<QuantizedGather>(type, columns, std::move(read));
}

const MatrixReader* gathered_matrix(const Node* node) {
  const auto* gather = op_as<QuantizedGather>(node);
  return gather ? &gather->reader() : nullptr;
}

}  // namespace lowbit::nodes
