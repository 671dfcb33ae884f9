#include "ops/embedding/gguf_gather.h"
#include "nodes/embedding/embedding.h"

namespace lowbit::nodes {
namespace {

class GgufGather final : public ParameterizedOp {
 public:
  explicit GgufGather(const ops::GgufLayout& layout) : layout_(layout) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_index_type(node.input(0), "the indices");
    TensorType rows = {DType::f32, node.input_type(0).shape};
    if (rows.shape) rows.shape->push_back(static_cast<int64_t>(layout_.columns()));
    return {rows};
  }

  bool always_runs() const override { return true; }

  Binder prepare(const Node& node, const Values& values) const override {
    return binder_of(ops::prepare_gguf_gather({layout_, *values[1]}, node.input_type(0).dtype));
  }

 private:
  ops::GgufLayout layout_;
};

}  // namespace

NewOp gguf_gather_op(const ops::GgufLayout& layout) { return make_op<GgufGather>(layout); }

}  // namespace lowbit::nodes
