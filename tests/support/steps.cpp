#include "support/steps.h"

namespace lowbit::test {
namespace {

class Unprepared final : public ops::Prepared {
 public:
  Unprepared(StepFunction function, const kernels::Table& table)
      : function_(std::move(function)), table_(table) {}

  ops::Step reshape(std::span<const Shape> inputs) const override {
    return function_(inputs, table_);
  }

 private:
  StepFunction function_;
  const kernels::Table& table_;
};

}  // namespace

Tensor run_step(const StepFunction& function, const std::vector<Tensor>& inputs, DType output) {
  return run_everywhere(
      [&](const kernels::Table& table) { return std::make_unique<Unprepared>(function, table); },
      inputs, output);
}

}  // namespace lowbit::test
