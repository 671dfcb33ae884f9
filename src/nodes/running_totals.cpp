// CumSum, CumProd and LogCumSumExp.
#include "nodes/checks.h"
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

void import_running_total(Import& import, ops::Accumulation accumulation) {
  import.emit(import.make<Scan>(accumulation, import.attributes.flag("exclusive"),
                                import.attributes.flag("reverse")),
              {import.input(0), import.input(1)});
}

}  // namespace

void import_cum_sum(Import& import) { import_running_total(import, ops::Accumulation::sum); }
void import_cum_prod(Import& import) { import_running_total(import, ops::Accumulation::product); }

void import_log_cum_sum_exp(Import& import) {
  check_floats(import.input(0), "the input");
  Value* axis = import.constant(ops::vector_tensor(Ints{import.attributes.integer("axis", 0)}));
  import.emit(import.make<Scan>(ops::Accumulation::log_sum_exp, false, false),
              {import.input(0), axis});
}

}  // namespace lowbit::nodes
