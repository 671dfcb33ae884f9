// The nodes that compute the target are evaluated twice, with different made-up sizes for the
// input. They only copy elements. So an element that is the same both times is a constant, and any
// other is one of the input's sizes, recognisable by its value.
#include "nodes/copy/reshape_target.h"

namespace lowbit::nodes {
namespace {

constexpr int kMostNodes = 64;

class Trial {
 public:
  Trial(const Value& input, int64_t first_size) : input_(input), sizes_(*input.type.shape) {
    for (int64_t& size : sizes_) {
      if (size == kUnknown) size = first_size++;
    }
  }

  const Shape& sizes() const { return sizes_; }

  // Absent unless `value` holds only constants and the input's sizes.
  std::optional<Tensor> result(const Value& value) {
    if (value.constant) return value.constant;
    const Node* node = value.producer;
    const bool is_short_list = value.type.dtype == DType::s64 && value.type.size() >= 0 &&
                               value.type.size() <= int64_t{kMaxRank};
    if (!node || !is_short_list || node->outputs().size() != 1 || ++nodes_ > kMostNodes) return {};
    const std::optional<Values> values = constant_values(*node);
    if (!values) return {};
    if (!lists_sizes(*node)) return copied(*node, *values);
    const Tensor* unread = nullptr;
    return evaluate(*node, node->op->prepare(*node, *values)({&sizes_, 1}), {&unread, 1})[0];
  }

 private:
  bool lists_sizes(const Node& node) const {
    return node.input(0) == &input_ && node.input_count() == 1 &&
           node.op->need(node, 0) == Need::shape && node.output().type.shape->size() == 1;
  }

  std::optional<Tensor> copied(const Node& node, const Values& values) {
    const auto* moves = node.trait<MovesData>();
    if (moves == nullptr) return {};
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < node.input_count(); ++i) {
      if (!node.input(i) || node.op->need(node, i) == Need::value) continue;
      if (i >= moves->moved_inputs(node) && !node.constant(i)) return {};
      std::optional<Tensor> tensor = result(*node.input(i));
      if (!tensor) return {};
      tensors.push_back(*std::move(tensor));
    }
    std::vector<const Tensor*> operands;
    std::vector<Shape> shapes;
    for (const Tensor& tensor : tensors) {
      operands.push_back(&tensor);
      shapes.push_back(tensor.shape());
    }
    return evaluate(node, node.op->prepare(node, values)(shapes), operands)[0];
  }

  const Value& input_;
  Shape sizes_;
  int nodes_ = 0;
};

}  // namespace

std::optional<Shape> fixed_target(const Node& reshape, bool allow_zero) {
  const Value& input = *reshape.input(0);
  if (!input.type.shape || reshape.constant(1)) return {};
  Trial first(input, 100);
  Trial second(input, 200);
  const std::optional<Tensor> one = first.result(*reshape.input(1));
  const std::optional<Tensor> other = second.result(*reshape.input(1));
  if (!one || !other) return {};
  Shape target(static_cast<size_t>(one->size()));
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const int64_t size = static_cast<const int64_t*>(one->raw_data())[axis];
    const int64_t other_size = static_cast<const int64_t*>(other->raw_data())[axis];
    if (size == other_size) {
      if (size == 0 && allow_zero) return {};
      target[axis] = size;
    } else if (axis >= second.sizes().size() || size != first.sizes()[axis] ||
               other_size != second.sizes()[axis]) {
      return {};
    }
  }
  return target;
}

}  // namespace lowbit::nodes
