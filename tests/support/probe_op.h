// An operator that computes nothing, for tests of graphs and of how they run.
#pragma once

#include <algorithm>

#include "graph/equivalence.h"

namespace lowbit::test {

struct Probe final : graph::Op, graph::Comparable {
  struct Options {
    size_t outputs = 1;  ///< Each is like the first input.
    uint32_t overwritable = 0;
    size_t by_value = SIZE_MAX;  ///< The input that it needs by value.
    int family = 0;              ///< Unless it is 0, probes that share it are equal.
  };
  struct Record {
    int prepared = 0;
    int bound = 0;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
  };

  Options options;
  mutable Record record;

  std::vector<graph::TensorType> infer(const graph::Node& node) const override {
    return std::vector(options.outputs, node.input_type(0));
  }

  bool equals(const graph::Op& other) const override {
    return options.family != 0 && options.family == static_cast<const Probe&>(other).options.family;
  }

  graph::Need need(const graph::Node& /*node*/, size_t input) const override {
    return input == options.by_value ? graph::Need::value : graph::Need::data;
  }

  /// Its step fills the outputs, which are f32, with ones.
  graph::Binder prepare(const graph::Node& /*node*/,
                        const graph::Values& /*values*/) const override {
    ++record.prepared;
    return [this](std::span<const Shape> shapes) {
      ++record.bound;
      const auto run = [this, count = shapes[0][0]](const ops::Buffers& buffers, Executor&) {
        record.inputs.assign(buffers.inputs.begin(), buffers.inputs.end());
        record.outputs.assign(buffers.outputs.begin(), buffers.outputs.end());
        for (void* output : buffers.outputs) std::fill_n(static_cast<float*>(output), count, 1.0F);
      };
      return graph::Binding{.step = {.output_shape = shapes[0], .run = run},
                            .further_shapes = std::vector(options.outputs - 1, shapes[0]),
                            .overwritable = options.overwritable};
    };
  }
};

inline graph::NewOp probe_op(Probe::Options options) {
  auto probe = std::make_unique<Probe>();
  probe->options = options;
  return {"Probe", std::move(probe)};
}

inline graph::Node& add_probe(graph::Graph& graph, const std::vector<graph::Value*>& inputs,
                              Probe::Options options = {}) {
  const graph::Origin origin{std::to_string(graph.value_count()), "Probe"};
  return graph.insert(graph.end(), origin, probe_op(options), inputs);
}

}  // namespace lowbit::test
