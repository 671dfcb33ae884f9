// The operators that compute.
#include "api/c/builder/calls.h"
#include "api/c/operator_options.h"

using namespace lowbit;
using namespace lowbit::capi;

namespace {

static_assert(LOWBIT_UNARY_BITWISE_NOT == static_cast<int>(UnaryOp::bitwise_not) + 1);
static_assert(LOWBIT_BINARY_GREATER_OR_EQUAL == static_cast<int>(BinaryOp::greater_or_equal) + 1);

int64_t or_one(int64_t count) { return count != 0 ? count : 1; }

WindowOptions window_from(const lowbit_window_options* options) {
  const auto given = read_struct(options, "window");
  return {integers_from(given.strides, given.stride_count, "strides"),
          integers_from(given.dilations, given.dilation_count, "dilations"),
          integers_from(given.padding, given.padding_count, "padding"), given.same_padding != 0};
}

NormOptions norm_from(const lowbit_norm_options* options) {
  const auto given = read_struct(options, "options");
  NormOptions norm = {.bias = {given.bias}};
  if (given.epsilon != nullptr) norm.epsilon = *given.epsilon;
  return norm;
}

}  // namespace

lowbit_status lowbit_builder_unary(lowbit_builder* builder, lowbit_unary function, lowbit_value x,
                                   const lowbit_unary_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    UnaryOptions unary = {.result = result_from(given.result)};
    if (given.alpha != nullptr) unary.alpha = *given.alpha;
    return g.unary(counted(function, LOWBIT_UNARY_ABS, UnaryOp::bitwise_not, "function"), {x},
                   unary);
  });
}

lowbit_status lowbit_builder_binary(lowbit_builder* builder, lowbit_binary function, lowbit_value a,
                                    lowbit_value b, const lowbit_result_options* options,
                                    lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.binary(counted(function, LOWBIT_BINARY_ADD, BinaryOp::greater_or_equal, "function"),
                    {a}, {b}, result_from(options));
  });
}

lowbit_status lowbit_builder_clamp(lowbit_builder* builder, lowbit_value x,
                                   const lowbit_result_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.clamp({x}, result_from(options)); });
}

lowbit_status lowbit_builder_where(lowbit_builder* builder, lowbit_value condition,
                                   lowbit_value if_true, lowbit_value if_false, lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.where({condition}, {if_true}, {if_false}); });
}

lowbit_status lowbit_builder_matmul(lowbit_builder* builder, lowbit_value a, lowbit_value b,
                                    const lowbit_product_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    return g.matmul({a}, {b},
                    {{given.bias},
                     given.transposed != 0,
                     given.keep_float_input == 0,
                     result_from(given.result)});
  });
}

lowbit_status lowbit_builder_einsum(lowbit_builder* builder, const char* equation,
                                    const lowbit_value* operands, size_t count, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.einsum(string_from(equation, "equation"), values_from(operands, count, "operands"));
  });
}

lowbit_status lowbit_builder_convolution(lowbit_builder* builder, lowbit_value x,
                                         lowbit_value weights, const lowbit_conv_options* options,
                                         lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    if (given.reserved != 0) fail(ErrorCode::unsupported, "options sets the reserved field");
    return g.convolution({x}, {weights},
                         {{given.bias},
                          or_one(given.groups),
                          window_from(given.window),
                          layout_from(given.layout),
                          result_from(given.result)});
  });
}

lowbit_status lowbit_builder_transposed_convolution(lowbit_builder* builder, lowbit_value x,
                                                    lowbit_value weights,
                                                    const lowbit_transposed_conv_options* options,
                                                    lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    return g.transposed_convolution(
        {x}, {weights},
        {{given.bias},
         or_one(given.groups),
         window_from(given.window),
         integers_from(given.output_padding, given.output_padding_count, "output_padding"),
         given.inputs_first != 0,
         result_from(given.result)});
  });
}

lowbit_status lowbit_builder_pool(lowbit_builder* builder, lowbit_pool function, lowbit_value x,
                                  const int64_t* kernel, size_t count,
                                  const lowbit_pool_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    const PoolOptions pool = {window_from(given.window), given.ceil_mode != 0,
                              given.counts_padding != 0, result_from(given.result)};
    const Shape sizes = integers_from(kernel, count, "kernel");
    if (function == LOWBIT_POOL_MAX) return g.max_pool({x}, sizes, pool);
    if (function == LOWBIT_POOL_AVERAGE) return g.average_pool({x}, sizes, pool);
    require(function == LOWBIT_POOL_MAX_INDICES, "function is ", function,
            ", which is not a lowbit_pool");
    return g.max_pool_indices({x}, sizes, pool);
  });
}

lowbit_status lowbit_builder_max_unpool(lowbit_builder* builder, lowbit_value x,
                                        lowbit_value indices, const int64_t* kernel, size_t count,
                                        const lowbit_window_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.max_unpool({x}, {indices}, integers_from(kernel, count, "kernel"),
                        window_from(options));
  });
}

lowbit_status lowbit_builder_resize(lowbit_builder* builder, lowbit_value x,
                                    const lowbit_resize_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    return g.resize({x}, {integers_from(given.sizes, given.size_count, "sizes"),
                          list_from(given.scales, given.scale_count, "scales"),
                          counted(given.interpolation, 0, Interpolation::cubic, "interpolation"),
                          counted(given.coordinates, 0, Coordinates::asymmetric, "coordinates"),
                          given.antialias != 0, result_from(given.result)});
  });
}

lowbit_status lowbit_builder_detections(lowbit_builder* builder, lowbit_value boxes,
                                        lowbit_value scores,
                                        const lowbit_detection_options* options,
                                        lowbit_value results[4]) {
  return add_values(__func__, builder, results, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    const DetectionOptions usual;
    return g.detections(
        {boxes}, {scores},
        {or_one(given.classes), given.most_boxes != 0 ? given.most_boxes : usual.most_boxes,
         or_one(given.classes_per_box), given.boxes_per_class, given.least_score,
         given.overlap != 0 ? given.overlap : usual.overlap});
  });
}

lowbit_status lowbit_builder_reduce(lowbit_builder* builder, lowbit_reduce function, lowbit_value x,
                                    const lowbit_reduce_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    return g.reduce(reduce_from(function), {x},
                    {integers_from(given.axes, given.axis_count, "axes"), given.keep_dims != 0,
                     result_from(given.result)});
  });
}

lowbit_status lowbit_builder_arg_max(lowbit_builder* builder, lowbit_value x, int64_t axis,
                                     int32_t smallest, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.arg_max({x}, {axis, smallest != 0});
  });
}

lowbit_status lowbit_builder_top_k(lowbit_builder* builder, lowbit_value x, int64_t k, int64_t axis,
                                   int32_t smallest, lowbit_value results[2]) {
  return add_values(__func__, builder, results, [&](GraphBuilder& g) {
    const auto [values, indices] = g.top_k({x}, k, {axis, smallest != 0});
    return std::vector{values, indices};
  });
}

lowbit_status lowbit_builder_softmax(lowbit_builder* builder, lowbit_value x, int64_t axis,
                                     int32_t takes_log, const lowbit_result_options* options,
                                     lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.softmax({x}, {axis, takes_log != 0, result_from(options)});
  });
}

lowbit_status lowbit_builder_layer_norm(lowbit_builder* builder, lowbit_value x, lowbit_value scale,
                                        const lowbit_norm_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.layer_norm({x}, {scale}, norm_from(options)); });
}

lowbit_status lowbit_builder_rms_norm(lowbit_builder* builder, lowbit_value x, lowbit_value scale,
                                      const lowbit_norm_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.rms_norm({x}, {scale}, norm_from(options)); });
}

lowbit_status lowbit_builder_group_norm(lowbit_builder* builder, lowbit_value x, int64_t groups,
                                        lowbit_value scale, const lowbit_norm_options* options,
                                        lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.group_norm({x}, groups, {scale}, norm_from(options));
  });
}

lowbit_status lowbit_builder_batch_norm(lowbit_builder* builder, lowbit_value x, lowbit_value mean,
                                        lowbit_value variance, lowbit_value scale,
                                        const lowbit_norm_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.batch_norm({x}, {mean}, {variance}, {scale}, norm_from(options));
  });
}

lowbit_status lowbit_builder_attention(lowbit_builder* builder, lowbit_value queries,
                                       lowbit_value keys, lowbit_value values,
                                       const lowbit_attention_options* options, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    return g.attention({queries}, {keys}, {values},
                       {{given.mask},
                        given.heads,
                        given.key_heads,
                        given.causal != 0,
                        given.window,
                        given.scale != 0 ? std::optional(given.scale) : std::nullopt,
                        given.softcap});
  });
}

lowbit_status lowbit_builder_rotary(lowbit_builder* builder, lowbit_value x, lowbit_value cosines,
                                    lowbit_value sines, const lowbit_rotary_options* options,
                                    lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    return g.rotary({x}, {cosines}, {sines}, {given.heads, given.rotated, given.interleaved != 0});
  });
}

lowbit_status lowbit_builder_recurrent(lowbit_builder* builder, lowbit_cell cell, lowbit_value x,
                                       lowbit_value input_weights, lowbit_value state_weights,
                                       const lowbit_recurrence_options* options,
                                       lowbit_value results[3]) {
  return add_values(__func__, builder, results, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    const Recurrence layer =
        g.recurrent(counted(cell, LOWBIT_CELL_LSTM, RecurrentCell::rnn_relu, "cell"), {x},
                    {input_weights}, {state_weights},
                    {{given.input_bias},
                     {given.state_bias},
                     {given.initial_hidden},
                     {given.initial_cell},
                     {given.lengths},
                     given.batch_first != 0,
                     given.reverse != 0,
                     given.keep_float_input == 0});
    return std::vector{layer.sequence, layer.hidden, layer.cell};
  });
}

lowbit_status lowbit_builder_embedding_bag(lowbit_builder* builder, lowbit_value table,
                                           lowbit_value indices, const lowbit_bag_options* options,
                                           lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    BagOptions bags = {{given.offsets},
                       {given.weights},
                       given.mode != 0 ? reduce_from(given.mode) : Reduce::sum,
                       given.bits,
                       given.include_last_offset != 0};
    if (given.padding_index != nullptr) bags.padding_index = *given.padding_index;
    return g.embedding_bag({table}, {indices}, bags);
  });
}
