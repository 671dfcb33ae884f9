// The Pad node, in each of its modes, including padding or cropping both ends to a given size.
#include <algorithm>

#include "nodes/copy/copy.h"
#include "nodes/shaping.h"
#include "ops/chain.h"
#include "ops/copy/remap.h"
#include "ops/quantize/quantize.h"

namespace lowbit::nodes {
namespace {

enum Input : size_t { kData, kPads, kValue, kAxes };

/// The cells that an axis gains at either end. A negative number crops, which happens first.
struct Margin {
  int64_t before = 0;
  int64_t after = 0;
};

int64_t padded_size(int64_t size, Margin margin) {
  if (size == kUnknown) return kUnknown;
  const int64_t padded = checked_add(checked_add(size, margin.before), margin.after);
  require(padded >= 0, "pads of ", margin.before, " and ", margin.after,
          " leave a negative size of an axis of size ", size);
  return padded;
}

int64_t source_index(PadMode mode, int64_t size, Margin margin, int64_t index) {
  const int64_t first = -std::clamp<int64_t>(margin.before, -size, 0);
  const int64_t kept = size - first + std::clamp<int64_t>(margin.after, -size, 0);
  const int64_t at = index - std::max<int64_t>(margin.before, 0);
  if (at >= 0 && at < kept) return first + at;
  if (mode == PadMode::constant || mode == PadMode::centered) return ops::kFilled;
  require(kept > 0, "an empty axis can only be padded with a constant");
  if (mode == PadMode::wrap) return first + (at % kept + kept) % kept;
  if (mode == PadMode::edge || kept == 1) return at < 0 ? first : first + kept - 1;
  return first + ops::reflect_index(at, kept, false);
}

class Pad : public ParameterizedOp, public KeepsModelAxes {
 public:
  explicit Pad(PadMode mode) : mode_(mode) {}

  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(kData);
    if (!type.shape) return {type};
    const std::optional<Values> values = constant_values(node);
    type.shape = values ? padded_shape(*type.shape, margins_of(*type.shape, lists_of(*values)))
                        : Shape(type.shape->size(), kUnknown);
    return {type};
  }

 protected:
  struct Lists {
    Ints pads;
    std::optional<Tensor> axes;
  };

  static Lists lists_of(const Values& values) {
    return {integers_of(values[kPads]),
            values[kAxes] ? std::optional(values[kAxes]->clone()) : std::nullopt};
  }

  std::vector<Margin> margins_of(const Shape& shape, const Lists& lists) const {
    const Ints axes = listed_axes(lists.axes ? &*lists.axes : nullptr, shape.size());
    const Ints& pads = lists.pads;
    const size_t count = axes.size() * (mode_ == PadMode::centered ? 1 : 2);
    require(pads.size() == count, "the list ", pads, " should have ", count, " values");
    std::vector<Margin> margins(shape.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      const size_t axis = stored_axis(axes[i], shape.size());
      if (mode_ == PadMode::centered) {
        require(pads[i] >= 0, "the sizes ", pads, " must not be negative");
        const int64_t gain = pads[i] - std::max<int64_t>(shape[axis], 0);
        margins[axis] = {gain / 2, gain - gain / 2};
      } else {
        margins[axis] = {pads[i], pads[axes.size() + i]};
      }
    }
    return margins;
  }

  ops::Step step_for(DType type, const Shape& input, const Lists& lists, ops::Fill fill) const {
    const std::vector<Margin> margins = margins_of(input, lists);
    const auto source = [&](size_t axis, int64_t index) {
      return source_index(mode_, input[axis], margins[axis], index);
    };
    return ops::remap_step(type, input, padded_shape(input, margins), source, fill);
  }

  PadMode mode_;

 private:
  static Shape padded_shape(Shape shape, const std::vector<Margin>& margins) {
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = padded_size(shape[i], margins[i]);
    return shape;
  }
};

class CopyingPad final : public Pad, public MovesData {
 public:
  using Pad::Pad;

  bool keeps_every_element() const override { return false; }

  Binder prepare(const Node& node, const Values& values) const override {
    return
        [this, type = node.writes().type, lists = lists_of(values)](std::span<const Shape> shapes) {
          return Binding{step_for(type, shapes[0], lists, {})};
        };
  }
};

// On quantized data it first requantizes, if the encodings differ, and pads with the quantized
// constant.
class ConstantPad final : public Pad, public HasIntegerForm {
 public:
  using Pad::Pad;

  std::optional<Ints> zero_padding(const Node& node, const Encoding& encoding) const {
    const std::optional<Values> values = constant_values(node);
    const std::optional<Shape>& shape = node.input_type(kData).shape;
    if (!values || !shape || mode_ != PadMode::constant || node.reads(kData) != node.writes() ||
        stored_value(node, *values).item() != encoding.zero_point) {
      return {};
    }
    const std::vector<Margin> margins = margins_of(*shape, lists_of(*values));
    Ints padding(2 * margins.size());
    for (size_t axis = 0; axis < margins.size(); ++axis) {
      padding[axis] = margins[axis].before;
      padding[margins.size() + axis] = margins[axis].after;
    }
    return padding;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    const Encoding from = node.reads(kData);
    const Encoding to = node.writes();
    std::shared_ptr<const ops::Prepared> requantize;
    if (from != to) {
      requantize =
          ops::prepare_requantize({from.type, to.type, ops::params_of(from), ops::params_of(to)});
    }
    return [this, requantize, type = to.type, lists = lists_of(values),
            fill = ops::Fill(stored_value(node, values))](std::span<const Shape> shapes) {
      ops::Step step = step_for(type, shapes[0], lists, fill);
      if (requantize) step = ops::chain_steps(requantize->reshape(shapes), 1, type, step);
      return Binding{std::move(step)};
    };
  }

 private:
  static Tensor stored_value(const Node& node, const Values& values) {
    const Tensor* given = values[kValue];
    const DType type = node.output_encoding ? DType::f32 : node.writes().type;
    return stored_element(given && given->size() > 0 ? *given : ops::filled(type, {}, 0),
                          node.output_encoding);
  }
};

}  // namespace

NewOp pad_op(PadMode mode) {
  const bool has_constant = mode == PadMode::constant || mode == PadMode::centered;
  return has_constant ? make_op<ConstantPad>(mode) : make_op<CopyingPad>(mode);
}

std::optional<Ints> zero_padding(const Node* node, const Encoding& encoding) {
  const auto* pad = op_as<ConstantPad>(node);
  return pad ? pad->zero_padding(*node, encoding) : std::nullopt;
}

}  // namespace lowbit::nodes
