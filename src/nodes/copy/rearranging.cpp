// Expand, Tile, Split, DepthToSpace and SpaceToDepth: each output is a strided view of the input.
#include <array>

#include "base/memory_account.h"
#include "nodes/copy/copy.h"
#include "nodes/shaping.h"
#include "ops/copy/movement.h"
#include "ops/copy/transpose.h"

namespace lowbit::nodes {
namespace {

Binding bind_repeats(DType type, const Shape& input, const Shape& repeats) {
  if (element_count(repeats) == 1) return view_binding(input);
  return {ops::repeat_step(type, input, repeats)};
}

// These nodes repeat or drop elements, so moving a Q node before them would add work or a copy.
class Rearrangement : public ParameterizedOp, public MovesData {
 public:
  bool keeps_every_element() const override { return false; }
};

class Expand final : public Rearrangement {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    const std::optional<Shape> sizes =
        node.constant(1) ? sizes_of(node.constant(1)) : unknown_sizes(node.input_type(1).size());
    return {{node.input_type(0).dtype, broadcast_known(node.input_type(0).shape, sizes)}};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    return [type = node.writes().type, sizes = sizes_of(values[1])](std::span<const Shape> shapes) {
      Shape repeats = broadcast_shapes(shapes[0], sizes);
      Shape input = shapes[0];
      input.insert(input.begin(), repeats.size() - input.size(), 1);
      for (size_t axis = 0; axis < input.size(); ++axis) {
        if (input[axis] != 1) repeats[axis] = 1;
      }
      return bind_repeats(type, input, repeats);
    };
  }
};

class Tile final : public Rearrangement, public KeepsModelAxes {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(0);
    if (!type.shape) return {{type.dtype, unknown_sizes(node.input_type(1).size())}};
    Shape& shape = *type.shape;
    const Shape repeats = node.constant(1) ? repeats_for(shape, sizes_of(node.constant(1)))
                                           : Shape(shape.size(), kUnknown);
    for (size_t i = 0; i < shape.size(); ++i) {
      shape[i] = known_product(std::array{shape[i], repeats[i]});
    }
    return {type};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    return [this, type = node.writes().type,
            repeats = sizes_of(values[1])](std::span<const Shape> shapes) {
      return bind_repeats(type, shapes[0], repeats_for(shapes[0], repeats));
    };
  }

 private:
  Shape repeats_for(const Shape& input, const Shape& repeats) const {
    require(repeats.size() == input.size(), "the repeats ", repeats, " should have ", input.size(),
            " values");
    return in_stored_order(repeats);
  }
};

// One output of a Split, so that each has its own layout and encoding, and an unread one is free.
class SplitPart final : public Rearrangement, public KeepsModelAxes {
 public:
  SplitPart(const SplitOptions& options, size_t part)
      : axis_(options.axis),
        part_(part),
        parts_(options.parts),
        may_be_uneven_(options.may_be_uneven) {}

  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(0);
    if (!type.shape) return {type};
    int64_t& length = (*type.shape)[stored_axis(axis_, type.shape->size())];
    const bool is_known = node.input(1) ? node.constant(1) != nullptr : length != kUnknown;
    length = is_known ? range_of(*type.shape, integers_of(node.constant(1))).count : kUnknown;
    return {type};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    return [this, type = node.writes().type,
            lengths = integers_of(values[1])](std::span<const Shape> shapes) {
      const AxisRange range = range_of(shapes[0], lengths);
      if (range.count == shapes[0][range.axis]) return view_binding(shapes[0]);
      return Binding{ops::slice_step(type, shapes[0], {&range, 1})};
    };
  }

 private:
  AxisRange range_of(const Shape& shape, Ints lengths) const {
    const size_t axis = stored_axis(axis_, shape.size());
    const int64_t total = shape[axis];
    if (lengths.empty() && total != kUnknown) {
      const auto parts = static_cast<int64_t>(parts_);
      lengths.assign(parts_, ceil_div(total, parts));
      if (may_be_uneven_) lengths.back() = total - lengths[0] * (parts - 1);
    }
    AxisRange range{axis, 0, 0, 1};
    int64_t end = 0;
    bool fits = lengths.size() == parts_;
    for (size_t i = 0; fits && i < parts_; ++i) {
      if (i == part_) range = {axis, end, lengths[i], 1};
      end = checked_add(end, lengths[i]);
      fits = lengths[i] >= 0;
    }
    require(fits && (end == total || total == kUnknown), "an axis of size ", total,
            " cannot be split into ", parts_, " parts of sizes ", lengths);
    return range;
  }

  int64_t axis_;
  size_t part_;
  size_t parts_;
  bool may_be_uneven_;
};

class BlockShuffle final : public Op, public MovesData, public KeepsModelAxes {
 public:
  explicit BlockShuffle(const BlockShuffleOptions& options)
      : block_(options.block), channels_lead_(options.channels_lead), to_space_(options.to_space) {
    require(block_ >= 1, "the block size is ", block_);
  }

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& input = node.input_type(0);
    return {{input.dtype, output_shape(input.shape.value_or(Shape(4, kUnknown)))}};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.writes().type](std::span<const Shape> shapes) {
      const Shape shape = output_shape(shapes[0]);
      // Nothing bounds the block of an empty tensor, so its strides could overflow.
      if (element_count(shape) == 0) return view_binding(shape);
      const std::array loops = loops_of(in_model_order(to_space_ ? shape : shapes[0]),
                                        in_model_order(row_major_strides(shapes[0])));
      Shape sizes;
      Strides strides;
      for (const int64_t axis : in_stored_order({0, 1, 2, 3})) {
        for (const Loop loop : loops[static_cast<size_t>(axis)]) {
          sizes.push_back(loop.size);
          strides.push_back(loop.stride);
        }
      }
      Binding binding{ops::strided_copy_step(type, sizes, strides, 0)};
      binding.step.output_shape = shape;
      return binding;
    };
  }

 private:
  struct Loop {
    int64_t size;
    int64_t stride;
  };
  using Loops = std::vector<Loop>;

  Shape output_shape(const Shape& input) const {
    require(input.size() == 4, "the input has rank ", input.size(), ", but must have rank 4");
    Shape shape = in_model_order(input);
    for (size_t axis = 1; axis < 4; ++axis) {
      if (shape[axis] == kUnknown) continue;
      const int64_t factor = axis == 1 ? checked_mul(block_, block_) : block_;
      const bool shrinks = to_space_ == (axis == 1);
      require(!shrinks || shape[axis] % factor == 0, "axis ", axis, " has size ", shape[axis],
              ", which is no multiple of ", factor);
      shape[axis] = shrinks ? shape[axis] / factor : checked_mul(shape[axis], factor);
    }
    return in_stored_order(shape);
  }

  // The loops over the input that make up each axis of the output. `wide` is the shape with the
  // fewer channels.
  std::array<Loops, 4> loops_of(const Shape& wide, const Strides& strides) const {
    const Loop batch{wide[0], strides[0]};
    Loop channels{wide[1], strides[1]};
    Loop rows{wide[2] / block_, strides[2]};
    Loop columns{wide[3] / block_, strides[3]};
    if (to_space_) {
      const int64_t cell = channels_lead_ ? strides[1] : strides[1] * wide[1];
      if (channels_lead_) channels.stride *= block_ * block_;
      return {{{batch}, {channels}, {rows, {block_, cell * block_}}, {columns, {block_, cell}}}};
    }
    Loops depth = {{block_, strides[2]}, {block_, strides[3]}};
    depth.insert(channels_lead_ ? depth.begin() : depth.end(), channels);
    rows.stride *= block_;
    columns.stride *= block_;
    return {{{batch}, depth, {rows}, {columns}}};
  }

  int64_t block_;
  bool channels_lead_;
  bool to_space_;
};

}  // namespace

NewOp expand_op() { return make_op<Expand>(); }
NewOp tile_op() { return make_op<Tile>(); }
NewOp block_shuffle_op(const BlockShuffleOptions& options) {
  return make_op<BlockShuffle>(options);
}

std::vector<Value*> split(Builder& g, Value* input, Value* lengths, const SplitOptions& options) {
  // Each part stores and checks the lengths of all, which takes quadratic time and memory.
  constexpr size_t kMostParts = 16384;
  if (options.parts > kMostParts) {
    fail(ErrorCode::limit_exceeded, "it has ", options.parts, " outputs; the limit is ",
         kMostParts);
  }
  if (lengths != nullptr) charge_memory(options.parts * options.parts * sizeof(int64_t));
  std::vector<Value*> outputs(options.parts);
  for (size_t part = 0; part < outputs.size(); ++part) {
    outputs[part] = g.add(make_op<SplitPart>(options, part), {input, lengths});
  }
  return outputs;
}

}  // namespace lowbit::nodes
