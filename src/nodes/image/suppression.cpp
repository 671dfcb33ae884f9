#include "ops/image/suppression.h"
#include "nodes/image/image.h"
#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

std::optional<float> real_of(const Tensor* scalar) {
  if (scalar == nullptr) return {};
  require(scalar->size() == 1, "a threshold has shape ", scalar->shape(),
          ", but must be one value");
  return static_cast<float>(scalar->item());
}

class NonMaxSuppression final : public ComputedOp {
 public:
  enum Input : size_t { kBoxes, kScores, kLimit, kOverlap, kLeastScore };

  explicit NonMaxSuppression(bool is_centered) : is_centered_(is_centered) {}

  std::vector<TensorType> infer(const Node& /*node*/) const override {
    return {{DType::s64, Shape{kUnknown, 3}}};
  }

 private:
  Tensor compute(const Values& values) const override {
    const ops::Suppression spec{
        .is_centered = is_centered_,
        .limit = values[kLimit] ? integer_of(*values[kLimit], "the limit") : 0,
        .overlap = real_of(values[kOverlap]).value_or(0),
        .least_score = real_of(values[kLeastScore])};
    return ops::select_boxes(*values[kBoxes], *values[kScores], spec);
  }

  bool is_centered_;
};

}  // namespace

NewOp suppression_op(bool is_centered) { return make_op<NonMaxSuppression>(is_centered); }

}  // namespace lowbit::nodes
