// Reductions, rankings, softmax and the normalisations.
#include "builder/call.h"

namespace lowbit {
namespace builder {
namespace {

// For the nodes that look at their axis only when they are bound.
Term along(Term x, int64_t axis) {
  if (x->type.shape) normalize_axis(axis, x->type.shape->size());
  return x;
}

void check_epsilon(float epsilon) {
  require(epsilon >= 0, "the epsilon is ", epsilon, ", but must not be negative");
}

Term scaled_and_shifted(Call& g, Term y, Term scale, Value bias) {
  y = nodes::apply_fitting(g, ops::BinaryFunction::multiply, y, scale, "the scale");
  return nodes::apply_fitting(g, ops::BinaryFunction::add, y, g.optional_real(bias, "the bias"),
                              "the bias");
}

Value normalized(Call& g, Value x, Value scale, const NormOptions& options, bool centers) {
  check_epsilon(options.epsilon);
  Term input = g.real(x);
  Term gains = g.optional_real(scale, "the scale");
  const auto axis = -static_cast<int64_t>(std::max<size_t>(gains ? rank_of(gains) : 1, 1));
  Term y =
      g.add(nodes::normalization_op({.axis = axis, .epsilon = options.epsilon, .centers = centers}),
            {along(input, axis)});
  return g.finish(scaled_and_shifted(g, y, gains, options.bias), x);
}

}  // namespace
}  // namespace builder

Value GraphBuilder::reduce(Reduce function, Value x, const ReduceOptions& options) {
  using enum ops::Accumulation;
  static constexpr std::pair<const char*, ops::Accumulation> kForms[] = {
      {"ReduceSum", sum}, {"ReduceMean", mean}, {"ReduceMin", min}, {"ReduceMax", max}};
  const auto index = static_cast<size_t>(function);
  require(index < std::size(kForms), "there is no reduction ", index);
  return state_->call(kForms[index].first, [&](builder::Call& g) {
    builder::Term input = g.real(x);
    if (function == Reduce::sum || function == Reduce::mean)
      nodes::check_numbers(input, "the input");
    graph::NewOp op =
        nodes::reduction_op({kForms[index].second, options.keep_dims, nodes::NoAxes::all});
    builder::Term axes = options.axes.empty() ? nullptr : nodes::list_of(g, options.axes);
    return g.finish(g.add(std::move(op), {input, axes}), x, options.result);
  });
}

Value GraphBuilder::arg_max(Value x, const RankingOptions& options) {
  return state_->call(options.smallest ? "ArgMin" : "ArgMax", [&](builder::Call& g) {
    return g.record(g.add(nodes::extreme_index_op({options.axis, !options.smallest, false, false}),
                          {g.real(x)}));
  });
}

std::pair<Value, Value> GraphBuilder::top_k(Value x, int64_t k, const RankingOptions& options) {
  const std::vector<Value> results = state_->call_for_list("TopK", [&](builder::Call& g) {
    const graph::Node& node = g.add_node(nodes::top_k_op(options.axis, !options.smallest),
                                         {g.real(x), nodes::list_of(g, {k})});
    return std::vector{g.finish_moved(&node.output(0), {x}), g.record(&node.output(1))};
  });
  return {results[0], results[1]};
}

Value GraphBuilder::softmax(Value x, const SoftmaxOptions& options) {
  return state_->call(options.log ? "LogSoftmax" : "Softmax", [&](builder::Call& g) {
    builder::Term input = builder::along(g.real(x), options.axis);
    graph::NewOp op = graph::named(g.origin().op, nodes::softmax_op({options.axis}, options.log));
    return g.finish(g.add(std::move(op), {input}), x, options.result);
  });
}

Value GraphBuilder::layer_norm(Value x, Value scale, const NormOptions& options) {
  return state_->call("LayerNormalization", [&](builder::Call& g) {
    return builder::normalized(g, x, scale, options, /*centers=*/true);
  });
}

Value GraphBuilder::rms_norm(Value x, Value scale, const NormOptions& options) {
  return state_->call("RMSNormalization", [&](builder::Call& g) {
    return builder::normalized(g, x, scale, options, /*centers=*/false);
  });
}

Value GraphBuilder::group_norm(Value x, int64_t groups, Value scale, const NormOptions& options) {
  return state_->call("GroupNormalization", [&](builder::Call& g) {
    builder::check_epsilon(options.epsilon);
    builder::Term input = builder::along(g.real(x), 1);
    const int64_t channels = input->type.dimension(-1);
    require(groups > 0 && (channels == graph::kUnknown || channels % groups == 0), groups,
            " groups do not divide the input's channels");
    graph::NewOp op =
        nodes::normalization_op({.axis = 1, .groups = groups, .epsilon = options.epsilon});
    builder::Term y =
        g.add(graph::named(g.origin().op, std::move(op)), {nodes::to_channels_first(g, input)});
    return g.finish(builder::scaled_and_shifted(g, nodes::to_channels_last(g, y),
                                                g.optional_real(scale, "the scale"), options.bias),
                    x);
  });
}

Value GraphBuilder::batch_norm(Value x, Value mean, Value variance, Value scale,
                               const NormOptions& options) {
  return state_->call("BatchNormalization", [&](builder::Call& g) {
    builder::check_epsilon(options.epsilon);
    builder::Term input = g.f32(x);
    builder::Term means = g.f32(mean, "the mean");
    const int64_t channels = means->type.size();
    require(channels != graph::kUnknown, "the shape of the mean must be fixed");
    builder::check_size(channels, input->type.dimension(-1), "the length of the mean");
    const auto vector = [&](Value value, std::string_view role, std::optional<double> usual) {
      if (!value && usual) return g.constant(ops::filled(DType::f32, {channels}, *usual));
      builder::Term term = g.f32(value, role);
      builder::check_size(term->type.size(), channels, text("the length of ", role));
      return term;
    };
    const builder::Terms inputs = {input, vector(scale, "the scale", 1),
                                   vector(options.bias, "the bias", 0), means,
                                   vector(variance, "the variance", {})};
    return g.finish(g.add(nodes::batch_normalization_op(options.epsilon), inputs), x);
  });
}

}  // namespace lowbit
