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

/// Can work on inputs whose axes are permuted, so that a transpose before it can move after it.
struct AnyLayout {
  /// The leading inputs that share the layout. They broadcast against each other.
  virtual size_t layout_inputs(const Node& /*node*/) const { return 1; }
  /// The node's inputs are now transposes by `order` of other values. This adapts the operator to
  /// read those values directly, and returns the transpose that its output then needs.
  virtual std::optional<AxisOrder> adopt_layout(const Node& /*node*/, const AxisOrder& order) {
    return order;
  }
};

/// Every output element is a copy of an input element, chosen by position or by rank in value.
/// Quantizing changes neither, so the operator can work on the quantized integers directly.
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
  /// Called just before the edges are rewired, to convert any other inputs. False declines.
  virtual bool adopt_integers(Graph& /*graph*/, Node& /*node*/) { return true; }
};

/// Can clamp its result.
struct AbsorbsClamp {
  virtual bool absorb_clamp(const Node& node, ops::Bounds bounds) = 0;
};

/// `(x + offset) * scale + shift` along one axis, rounded after each operation as separate nodes
/// would be. An empty list leaves its operation out. The others all have one value, or one for each
/// channel.
struct ChannelMap : ops::ChannelConstants {
  size_t input = 0;          ///< Which input is `x`.
  size_t trailing_axes = 0;  ///< The axes after the channels.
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
/// The map that does `first` and then `second`, if together they still have the form of one map.
/// Constants are not multiplied out: `x * s - mean * s` would cancel where `(x - mean) * s` does
/// not.
std::optional<ChannelMap> merged(ChannelMap first, ChannelMap second);

}  // namespace lowbit::graph
