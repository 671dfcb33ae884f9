// CumSum, CumProd and LogCumSumExp.
#include "nodes/reduce/reduce.h"
#include "ops/fallback/reduction.h"

namespace lowbit::nodes {
namespace {

class Scan final : public ParameterizedOp {
 public:
  Scan(ops::Accumulation accumulation, bool is_exclusive, bool is_reversed)
      : accumulation_(accumulation), is_exclusive_(is_exclusive), is_reversed_(is_reversed) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_numbers(node.input(0), "the input");
    check_index_type(node.input(1), "the axis");
    return {node.input_type(0)};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    const Ints axis = integers_of(values[1]);
    require(axis.size() == 1, "the axis is ", axis, ", but must be one number");
    return binder_of(ops::prepare_scan(
        {accumulation_, node.reads(0).type, axis[0], is_exclusive_, is_reversed_}));
  }

 private:
  ops::Accumulation accumulation_;
  bool is_exclusive_;
  bool is_reversed_;
};

}  // namespace

NewOp running_total_op(ops::Accumulation function, bool is_exclusive, bool is_reversed) {
  return make_op<Scan>(function, is_exclusive, is_reversed);
}

}  // namespace lowbit::nodes
