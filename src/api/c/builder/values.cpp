// The builder itself, its inputs, constants and outputs, and the operators that move elements.
#include "api/c/builder/calls.h"
#include "api/c/session.h"
#include "api/c/status.h"

using namespace lowbit;
using namespace lowbit::capi;

lowbit_status lowbit_builder_create(lowbit_builder** builder) {
  return create(__func__, builder, [] { return GraphBuilder(); });
}

void lowbit_builder_destroy(lowbit_builder* builder) { delete builder; }

lowbit_status lowbit_builder_build(lowbit_builder* builder, const lowbit_session_options* options,
                                   lowbit_session** session) {
  return create_session(__func__, options, session, [&](const SessionOptions& given) {
    return non_null(builder, "builder").builder.build(given);
  });
}

lowbit_status lowbit_builder_input(lowbit_builder* builder, const lowbit_value_info* info,
                                   lowbit_value* value) {
  return add_value(__func__, builder, value,
                   [&](GraphBuilder& g) { return g.input(declaration_from(info)); });
}

lowbit_status lowbit_builder_constant(lowbit_builder* builder, const lowbit_tensor* tensor,
                                      lowbit_ownership ownership, lowbit_value* value) {
  return add_value(__func__, builder, value, [&](GraphBuilder& g) {
    return g.constant(tensor_of(tensor, "tensor"),
                      counted(ownership, LOWBIT_COPY, Ownership::borrow, "ownership"));
  });
}

lowbit_status lowbit_builder_scalar(lowbit_builder* builder, double number, lowbit_type type,
                                    lowbit_value* value) {
  return add_value(__func__, builder, value,
                   [&](GraphBuilder& g) { return g.scalar(number, dtype_from(type, "type")); });
}

lowbit_status lowbit_builder_output(lowbit_builder* builder, const char* name, lowbit_value value) {
  return guarded(__func__, [&] {
    non_null(builder, "builder").builder.output(string_from(name, "name"), {value});
  });
}

lowbit_status lowbit_builder_get_value(lowbit_builder* builder, lowbit_value value,
                                       lowbit_value_info* info) {
  return guarded(__func__, [&] {
    const ValueInfo found = non_null(builder, "builder").builder.info({value});
    Shape& shape = builder->reported_shape;
    shape.clear();
    for (size_t i = 0; found.shape && i < found.shape->size(); ++i)
      shape.push_back((*found.shape)[i].size);
    const Encoding encoding = found.quantization.value_or(Encoding{.scale = 0});
    write_struct({.name = "",
                  .type = type_from(found.type),
                  .has_shape = found.shape.has_value(),
                  .rank = shape.size(),
                  .shape = shape.data(),
                  .scale = encoding.scale,
                  .zero_point = encoding.zero_point,
                  .is_sequence = found.is_sequence,
                  .is_optional = found.is_optional},
                 info, "info");
  });
}

lowbit_status lowbit_builder_set_name(lowbit_builder* builder, lowbit_value value,
                                      const char* name) {
  return guarded(__func__, [&] {
    non_null(builder, "builder").builder.named({value}, string_from(name, "name"));
  });
}

lowbit_status lowbit_builder_quantize(lowbit_builder* builder, lowbit_value x,
                                      const lowbit_encoding* encoding, lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.quantize({x}, required_encoding(encoding)); });
}

lowbit_status lowbit_builder_dequantize(lowbit_builder* builder, lowbit_value x, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) { return g.dequantize({x}); });
}

lowbit_status lowbit_builder_with_encoding(lowbit_builder* builder, lowbit_value x,
                                           const lowbit_encoding* encoding, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return encoding != nullptr ? g.with_encoding({x}, required_encoding(encoding))
                               : g.int_repr({x});
  });
}

lowbit_status lowbit_builder_cast(lowbit_builder* builder, lowbit_value x, lowbit_type type,
                                  lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.cast({x}, dtype_from(type, "type")); });
}

lowbit_status lowbit_builder_reshape(lowbit_builder* builder, lowbit_value x, const int64_t* shape,
                                     size_t rank, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.reshape({x}, vector_of(shape, rank, "shape"));
  });
}

lowbit_status lowbit_builder_flatten(lowbit_builder* builder, lowbit_value x, int64_t first,
                                     int64_t last, lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.flatten({x}, first, last); });
}

lowbit_status lowbit_builder_unflatten(lowbit_builder* builder, lowbit_value x, int64_t axis,
                                       const int64_t* sizes, size_t count, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.unflatten({x}, axis, integers_from(sizes, count, "sizes"));
  });
}

lowbit_status lowbit_builder_squeeze(lowbit_builder* builder, lowbit_value x, const int64_t* axes,
                                     size_t count, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.squeeze({x}, integers_from(axes, count, "axes"));
  });
}

lowbit_status lowbit_builder_unsqueeze(lowbit_builder* builder, lowbit_value x, const int64_t* axes,
                                       size_t count, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.unsqueeze({x}, integers_from(axes, count, "axes"));
  });
}

lowbit_status lowbit_builder_transpose(lowbit_builder* builder, lowbit_value x,
                                       const int64_t* order, size_t rank, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.transpose({x}, vector_of(order, rank, "order"));
  });
}

lowbit_status lowbit_builder_broadcast(lowbit_builder* builder, lowbit_value x,
                                       const int64_t* shape, size_t rank, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.broadcast({x}, vector_of(shape, rank, "shape"));
  });
}

lowbit_status lowbit_builder_concat(lowbit_builder* builder, const lowbit_value* parts,
                                    size_t count, int64_t axis, lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.concat(values_from(parts, count, "parts"), axis);
  });
}

lowbit_status lowbit_builder_split(lowbit_builder* builder, lowbit_value x, int64_t axis,
                                   const int64_t* sizes, size_t count, lowbit_value* parts) {
  return add_values(__func__, builder, parts, [&](GraphBuilder& g) {
    return g.split({x}, axis, integers_from(sizes, count, "sizes"));
  });
}

lowbit_status lowbit_builder_slice(lowbit_builder* builder, lowbit_value x, int64_t axis,
                                   int64_t start, int64_t stop, int64_t step, lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.slice({x}, axis, start, stop, step); });
}

lowbit_status lowbit_builder_update_slice(lowbit_builder* builder, lowbit_value x,
                                          lowbit_value update, lowbit_value starts,
                                          lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.update_slice({x}, {update}, {starts}); });
}

lowbit_status lowbit_builder_pad(lowbit_builder* builder, lowbit_value x, const int64_t* padding,
                                 size_t count, lowbit_border border, double constant,
                                 lowbit_value* y) {
  return add_value(__func__, builder, y, [&](GraphBuilder& g) {
    return g.pad({x}, integers_from(padding, count, "padding"),
                 {counted(border, LOWBIT_BORDER_CONSTANT, Border::wrap, "border"), constant});
  });
}

lowbit_status lowbit_builder_gather(lowbit_builder* builder, lowbit_value x, lowbit_value indices,
                                    int64_t axis, lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.gather({x}, {indices}, axis); });
}

lowbit_status lowbit_builder_depth_to_space(lowbit_builder* builder, lowbit_value x, int64_t block,
                                            lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.depth_to_space({x}, block); });
}

lowbit_status lowbit_builder_space_to_depth(lowbit_builder* builder, lowbit_value x, int64_t block,
                                            lowbit_value* y) {
  return add_value(__func__, builder, y,
                   [&](GraphBuilder& g) { return g.space_to_depth({x}, block); });
}
