// Chooses the chains of convolutions to run by strips: a few image rows at a time through all the
// layers, so that the tensors between them stay in the cache. That pays where images are large and
// weights are few. Activations, normalisations and conversions between the layers come along.
#include "nodes/conv/conv.h"

#include <algorithm>

#include "graph/precision.h"
#include "passes/passes.h"
#include "tensor/dtype.h"

namespace lowbit::passes {
namespace {

// A smaller image fits the L2 cache anyway.
constexpr double kLeastImageBytes = 384 << 10;
// Every strip reads all the chain's weights, so they must fit the cache too.
constexpr size_t kMostWeightBytes = size_t{128} << 10;
// Each layer widens the overlap that neighbouring threads must both compute.
constexpr size_t kMostLayers = 8;
constexpr size_t kMostNodes = 4 * kMostLayers;

// The operand beside the image, if there is one.
Value* residual_of(const Node& node) {
  for (size_t i = 1; i < node.input_count(); ++i) {
    if (node.input(i) && node.op->need(node, i) != Need::value) return node.input(i);
  }
  return nullptr;
}

bool may_be_large(const TensorType& images) {
  auto bytes = static_cast<double>(element_size(images.dtype));
  for (int64_t axis = 1; axis < 4; ++axis) {
    if (images.dimension(axis) == kUnknown) return true;
    bytes *= static_cast<double>(images.dimension(axis));
  }
  return bytes >= kLeastImageBytes;
}

std::vector<Node*> chain_from(Node& first) {
  std::vector<Node*> chain;
  size_t total = 0;
  size_t layers = 0;
  for (Node* node = &first; chain.size() < kMostNodes;) {
    const std::optional<size_t> bytes = strip_weight_bytes(*node);
    total += bytes.value_or(0);
    layers += bytes ? 1 : 0;
    // Reports give a node one precision.
    const bool can_join = bytes ? precision_of(*node) == precision_of(first)
                                : !chain.empty() && works_pixel_by_pixel(*node);
    if (!can_join || total > kMostWeightBytes || layers > kMostLayers) break;
    chain.push_back(node);
    const Value& output = node->output();
    if (residual_of(*node) || !output.sole_reader() || output.uses[0].input != 0) break;
    node = output.sole_reader();
  }
  // A chain may pass through small images, but starts and ends with a large one.
  const auto is_large = [](const Node* node) { return may_be_large(node->output().type); };
  while (chain.size() > 1 && !is_large(chain[chain.size() - 2])) chain.pop_back();
  if (chain.size() < 2 || !is_large(&first)) chain.clear();
  return chain;
}

}  // namespace

void fuse_strips(Graph& graph) {
  graph.for_each([&](Node& first) {
    const std::vector<Node*> chain = chain_from(first);
    if (chain.empty()) return;
    Node& last = *chain.back();
    std::vector<Value*> inputs = {first.input(0)};
    if (Value* residual = residual_of(last)) inputs.push_back(residual);
    Node& fused = graph.insert(last, first.origin, strips_op(chain), inputs);
    fused.set_input(0, inputs[0], first.input_encoding(0));
    fused.output_encoding = last.output_encoding;
    move_uses(last.output(), fused.output());
    std::for_each(chain.rbegin(), chain.rend(), [&](Node* node) { graph.remove(*node); });
  });
}

}  // namespace lowbit::passes
