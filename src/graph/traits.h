// Abilities that several operators share. An operator inherits those that it has, and a pass finds
// them with `Node::trait`. A function named `absorb_...` or `adopt_...` changes nothing if it
// declines.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "ops/channel_constants.h"
#include "ops/encoding.h"

namespace lowbit::graph {

/// Axis `i` of the result is axis `order[i]` of the source.
using AxisOrder = std::vector<int>;

/// Can work on inputs whose axes are in another order.
struct AnyLayout {
  /// The leading inputs that share the layout. They broadcast against each other.
  virtual size_t layout_inputs(const Node& /*node*/) const { return 1; }
  /// Adapts to inputs that `order` would transpose into the present ones. Returns the order that
  /// then transposes its output into the present one.
  virtual std::optional<AxisOrder> adopt_layout(const Node& /*node*/, const AxisOrder& order) {
    return order;
  }
};

/// Every output element is a copy of an input element, and the choice is the same after any
/// increasing map of the elements. So it works on quantized integers as they are.
struct MovesData {
  /// The leading inputs whose elements it copies.
  virtual size_t moved_inputs(const Node& /*node*/) const { return 1; }
  /// Each input element appears exactly once in the output.
  virtual bool keeps_every_element() const { return true; }
};

/// Can compute on 8-bit integers, given encodings on its edges in place of DQ and Q nodes.
struct HasIntegerForm {
  /// The leading inputs that must come from 8-bit integers.
  virtual size_t encoded_inputs(const Node& /*node*/) const { return 1; }
  /// It can write real values, and so needs no Q node after it.
  virtual bool can_write_floats() const { return false; }
  /// The last step before the edges are rewired; deals with any other inputs.
  virtual bool adopt_integers(Graph& /*graph*/, Node& /*node*/) { return true; }
};

/// Can clamp its result.
struct AbsorbsClamp {
  virtual bool absorb_clamp(const Node& node, ops::Bounds bounds) = 0;
};

/// `(x + offset) * scale + shift` along one axis, with each step rounded as its own node would be.
/// An empty list leaves its step out. The others all have one value, or one for each channel.
struct ChannelMap : ops::ChannelConstants {
  size_t input = 0;          ///< Which input is `x`.
  size_t trailing_axes = 0;  ///< The axes after the channels.
  /// It is a batch normalisation, which does not say where it rounds. So a bias before it, and a
  /// scale and a shift after it, may join its constants.
  bool is_normalization = false;
};

/// May amount to a `ChannelMap` that keeps its input's shape.
struct MapsChannels {
  virtual std::optional<ChannelMap> channel_map(const Node& node) const = 0;
};

struct AbsorbsChannelMap {
  virtual bool absorb_channel_map(const Node& node, const ChannelMap& map) = 0;
};

/// Can add another value to its result.
struct AbsorbsAddend {
  /// `bias` is a constant, or a dequantized one.
  virtual bool absorb_bias(Node& node, Value& bias) = 0;
  /// Takes input `addend` of `sum`, whose other input is this node's output.
  virtual bool absorb_residual(Node& node, const Node& sum, size_t addend, ops::Bounds bounds) = 0;
};

/// The clamp that equals `first` followed by `second`.
ops::Bounds compose(ops::Bounds first, ops::Bounds second);
bool is_unbounded(ops::Bounds bounds);

/// Whether the map has one value, or is for these channels.
bool fits(const ChannelMap& map, int64_t channels, size_t trailing_axes = 0);
/// The map that does `first` and then `second`, on the input of `first`, if their steps make one.
/// Constants are not multiplied out: `(x - mean) * s` as `x * s - mean * s` would cancel.
std::optional<ChannelMap> merged(ChannelMap first, ChannelMap second);

}  // namespace lowbit::graph
