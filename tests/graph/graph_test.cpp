#include "graph/graph.h"

#include <gtest/gtest.h>

#include "support/harness.h"
#include "support/probe_op.h"

namespace lowbit::test {
namespace {

using namespace graph;

std::vector<Node*> nodes_of(Graph& graph) {
  std::vector<Node*> nodes;
  graph.for_each([&](Node& node) { nodes.push_back(&node); });
  return nodes;
}

TEST(Graph, UsesFollowEveryEdit) {
  Graph graph;
  const std::vector values = {graph.add_input({}), graph.add_input({}), graph.add_input({})};
  Node& node = add_probe(graph, {values[0]});
  Random random(1);
  for (int edit = 0; edit < 500; ++edit) {
    const auto choice = static_cast<size_t>(random_int(random, 0, 3));
    node.set_input(static_cast<size_t>(random_int(random, 0, 7)),
                   choice < 3 ? values[choice] : nullptr);
    for (const Value* value : values) {
      size_t reads = 0;
      for (size_t i = 0; i < node.input_count(); ++i) reads += node.input(i) == value ? 1 : 0;
      ASSERT_EQ(value->uses.size(), reads);
      for (const Use& use : value->uses) ASSERT_EQ(node.input(use.input), value);
    }
  }
}

TEST(Graph, InterposingAndFusingKeepOutputsAndEncodings) {
  Graph graph;
  Node& first = add_probe(graph, {graph.add_input({})});
  Node& last = add_probe(graph, {&first.output()});
  const Encoding encoding{DType::u8, 0.5F, 3};
  last.set_input(0, &first.output(), encoding);
  graph.add_output(&first.output());

  Node& middle = graph.interpose(first, probe_op({}));
  EXPECT_EQ(nodes_of(graph), (std::vector{&first, &middle, &last}));
  EXPECT_EQ(first.output().sole_reader(), &middle);
  EXPECT_EQ(graph.end().input(0), &middle.output());

  graph.fuse(first, middle);
  EXPECT_EQ(nodes_of(graph), (std::vector{&first, &last}));
  EXPECT_EQ(graph.end().input(0), &first.output());
  EXPECT_EQ(last.input_encoding(0), encoding);
}

TEST(Graph, ATraversalSkipsRemovedNodesAndNamesFailingOnes) {
  Graph graph;
  Value* input = graph.add_input({});
  add_probe(graph, {input});
  Node& second = add_probe(graph, {input});
  int visits = 0;
  graph.for_each([&](Node& /*node*/) {
    if (++visits == 1) graph.remove(second);
  });
  EXPECT_EQ(visits, 1);
  expect_error([&] { graph.for_each([](Node& /*node*/) { require(false, "no"); }); },
               "node \"1\" (Probe): no");
}

TEST(TensorType, BroadcastsWhatIsKnown) {
  EXPECT_EQ(broadcast_known(Shape{5, kUnknown, 1, kUnknown}, Shape{3, kUnknown, 1}),
            (Shape{5, 3, kUnknown, kUnknown}));
  EXPECT_EQ(broadcast_known(Shape{2}, std::nullopt), std::nullopt);
  expect_error([] { broadcast_known(Shape{2}, Shape{kUnknown, 3}); }, "do not broadcast");
}

}  // namespace
}  // namespace lowbit::test
