// Fuses a bias, a per-channel scale, a residual or a clamp into the node that computes its input.
// The value between the two nodes must have no other reader, and both must use the same encoding
// for it.
#include "nodes/elementwise/elementwise.h"
#include "nodes/quantize/quantize.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

// The trait of the node that could take over the work of `node` on this input.
template <typename Trait>
Trait* host_trait(const Node& node, size_t input) {
  const Value* value = node.input(input);
  Trait* trait = value->sole_reader() ? producer_trait<Trait>(value) : nullptr;
  return trait && value->producer->output_encoding == node.input_encoding(input) ? trait : nullptr;
}

// For each sum, calls `absorb(host, trait, sum, addend, bounds)` with the producer of either input
// as the host, until one accepts.
template <typename Absorb>
void fuse_sums(Graph& graph, const Absorb& absorb) {
  graph.for_each([&](Node& sum) {
    const std::optional<ops::Bounds> bounds = sum_bounds(sum);
    for (size_t input = 0; bounds && input < 2; ++input) {
      auto* trait = host_trait<AbsorbsAddend>(sum, input);
      Node* host = sum.input(input)->producer;
      if (!trait || !absorb(*host, *trait, sum, 1 - input, *bounds)) continue;
      graph.move_before(*host, sum);  // The addend may be computed in between.
      return graph.fuse(*host, sum);
    }
  });
}

void become_channel_affine(Node& node, ChannelMap map) {
  node.set_input(0, node.input(map.input));
  for (size_t i = 1; i < node.input_count(); ++i) node.release_input(i);
  node.op = channel_affine_op(std::move(map));
}

}  // namespace

void fuse_biases(Graph& graph) {
  fuse_sums(graph,
            [](Node& host, AbsorbsAddend& trait, Node& sum, size_t addend, ops::Bounds bounds) {
              return is_unbounded(bounds) && is_fixed(sum.input(addend)) &&
                     trait.absorb_bias(host, *sum.input(addend));
            });
}

void fuse_residuals(Graph& graph) {
  fuse_sums(graph,
            [](Node& host, AbsorbsAddend& trait, Node& sum, size_t addend, ops::Bounds bounds) {
              return !has_unchecked_fit(sum) && trait.absorb_residual(host, sum, addend, bounds);
            });
}

void fuse_channel_maps(Graph& graph) {
  graph.for_each([&](Node& node) {
    const auto* maps = node.trait<MapsChannels>();
    std::optional<ChannelMap> map = maps ? maps->channel_map(node) : std::nullopt;
    if (!map || map->size() == 0) return;
    Node* host = node.input(map->input)->producer;
    auto* trait = host_trait<AbsorbsChannelMap>(node, map->input);
    if (trait && trait->absorb_channel_map(*host, *map)) return graph.fuse(*host, node);
    if (map->size() > 1) become_channel_affine(node, *std::move(map));
  });
}

void fuse_clamps(Graph& graph) {
  graph.for_each([&](Node& node) {
    const std::optional<ops::Bounds> bounds = clamp_bounds(node);
    // A clamp that also requantizes rounds a second time.
    if (!bounds || node.input_encoding(0) != node.output_encoding) return;
    Node* host = node.input(0)->producer;
    auto* trait = host_trait<AbsorbsClamp>(node, 0);
    if (trait && trait->absorb_clamp(*host, *bounds)) graph.fuse(*host, node);
  });
}

}  // namespace lowbit::passes
