// Pooling and resizing channels-last images, and what detectors end with.
#include <numeric>

#include "builder/call.h"
#include "builder/windows.h"
#include "nodes/fallback/fallback.h"
#include "nodes/image/detections.h"
#include "nodes/image/image.h"
#include "nodes/image/patches.h"

namespace lowbit {
namespace builder {
namespace {

ops::Window pool_window(const Shape& kernel, const PoolOptions& options) {
  ops::Window window = window_of(kernel, options.window);
  window.ceil_mode = options.ceil_mode && !options.window.same_padding;
  return window;
}

nodes::ResizeOptions resize_options(const ResizingOptions& options, size_t rank) {
  using nodes::Mapping;
  using nodes::ResizeMode;
  const size_t count = options.sizes.size() + options.scales.size();
  require(options.sizes.empty() != options.scales.empty() && count + 2 == rank,
          "it needs sizes or scales, with a number for each spatial axis of an input of rank ",
          rank);
  graph::Ints axes(count);
  std::iota(axes.begin(), axes.end(), 1);
  // Nearest pixels are those of TensorFlow, and the filters those of PyTorch.
  nodes::ResizeOptions result = {.mode = ResizeMode::linear,
                                 .mapping = Mapping::half_pixel,
                                 .rounding = nodes::Rounding::prefer_ceil,
                                 .axes = ops::vector_tensor(axes),
                                 .antialias = options.antialias,
                                 .exclude_outside = options.antialias,
                                 .cubic_coefficient = options.antialias ? -0.5F : -0.75F};
  if (options.interpolation == Interpolation::nearest) result.mode = ResizeMode::nearest;
  if (options.interpolation == Interpolation::cubic) result.mode = ResizeMode::cubic;
  if (options.coordinates == Coordinates::align_corners) result.mapping = Mapping::align_corners;
  if (options.coordinates == Coordinates::asymmetric) {
    result.mapping = Mapping::asymmetric;
    result.rounding = nodes::Rounding::floor;
  }
  return result;
}

// A result whose elements are the input's keeps its encoding, unless it is given another.
Value finish_picked(Call& g, Term y, Value x, ResultOptions result) {
  if (!result.encoding) result.encoding = g.entry(x).encoding;
  return g.finish(y, x, result);
}

}  // namespace
}  // namespace builder

Value GraphBuilder::max_pool(Value x, const Shape& kernel, const PoolOptions& options) {
  return state_->call("MaxPool", [&](builder::Call& g) {
    builder::Term input = g.real(x);
    nodes::check_type(input, {DType::f32, DType::u8, DType::s8}, "the input");
    graph::NewOp op = nodes::max_pool_op(builder::pool_window(kernel, options));
    return builder::finish_picked(g, g.add(std::move(op), {input}), x, options.result);
  });
}

Value GraphBuilder::average_pool(Value x, const Shape& kernel, const PoolOptions& options) {
  return state_->call("AveragePool", [&](builder::Call& g) {
    graph::NewOp op =
        nodes::average_pool_op(builder::pool_window(kernel, options), options.counts_padding);
    return g.finish(g.add(std::move(op), {g.f32(x)}), x, options.result);
  });
}

Value GraphBuilder::max_pool_indices(Value x, const Shape& kernel, const PoolOptions& options) {
  return state_->call("MaxPoolIndices", [&](builder::Call& g) {
    graph::NewOp op =
        nodes::fallback_pool_op(builder::pool_window(kernel, options), ops::FallbackPool::index, 1);
    return g.finish(g.add(std::move(op), {nodes::cast(g, g.real(x), DType::f64)}), x,
                    options.result);
  });
}

Value GraphBuilder::max_unpool(Value x, Value indices, const Shape& kernel,
                               const WindowOptions& window) {
  return state_->call("MaxUnpool", [&](builder::Call& g) {
    require(!window.same_padding &&
                std::ranges::count(window.dilations, 1) == std::ssize(window.dilations),
            "it takes neither dilations nor same_padding");
    builder::Term input = g.real(x);
    nodes::check_numbers(input, "the input");
    builder::Term places = g.indices(indices, DType::s64, "the indices");
    builder::Term image =
        g.add(nodes::unpool_op(builder::window_of(kernel, window)),
              {nodes::to_channels_first(g, input), nodes::to_channels_first(g, places)});
    return g.finish_moved(nodes::to_channels_last(g, image), {x});
  });
}

Value GraphBuilder::resize(Value x, const ResizingOptions& options) {
  return state_->call("Resize", [&](builder::Call& g) {
    const bool picks = options.interpolation == Interpolation::nearest;
    builder::Term input = g.real(x);
    if (!picks)
      nodes::check_type(input, {DType::f32, DType::f64, DType::u8, DType::s8}, "the input");
    graph::NewOp op = nodes::resize_op(builder::resize_options(options, builder::rank_of(input)));
    const bool has_sizes = !options.sizes.empty();
    builder::Term y =
        g.add(std::move(op),
              {input, nullptr, has_sizes ? nullptr : g.constant(ops::vector_tensor(options.scales)),
               has_sizes ? nodes::list_of(g, options.sizes) : nullptr});
    return picks ? builder::finish_picked(g, y, x, options.result) : g.finish(y, x, options.result);
  });
}

std::vector<Value> GraphBuilder::detections(Value boxes, Value scores,
                                            const DetectionOptions& options) {
  return state_->call_for_list("Detections", [&](builder::Call& g) {
    ops::DetectionSpec spec = {options.classes, options.most_boxes,  options.classes_per_box,
                               std::nullopt,    options.least_score, options.overlap};
    if (options.boxes_per_class != 0) spec.boxes_per_class = options.boxes_per_class;
    const builder::Terms inputs = {g.f32(boxes, "the boxes"), g.f32(scores, "the scores")};
    return g.record(g.add_node(nodes::detections_op(spec), inputs).outputs());
  });
}

}  // namespace lowbit
