// Control flow, and operators by their names in ONNX.
#include "api/c/builder/calls.h"

using namespace lowbit;
using namespace lowbit::capi;

namespace {

static_assert(LOWBIT_ERROR_CANCELLED == static_cast<int>(ErrorCode::cancelled));

GraphBody body_from(const lowbit_body* body, lowbit_builder* builder) {
  const lowbit_body given = read_struct(&non_null(body, "body"), "body");
  require(given.add != nullptr, "a body's function is null");
  return [given, builder](const std::vector<Value>& parameters) {
    std::vector<lowbit_value> ids(parameters.size());
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = parameters[i].id;
    std::vector<lowbit_value> results(given.result_count);
    const std::string earlier = lowbit_last_error();
    const lowbit_status status =
        given.add(given.context, builder, ids.data(), ids.size(), results.data());
    if (status == LOWBIT_OK) return values_from(results.data(), results.size(), "results");
    const bool has_code = status > LOWBIT_OK && status <= LOWBIT_ERROR_CANCELLED;
    fail(has_code ? static_cast<ErrorCode>(status) : ErrorCode::invalid_argument,
         "the body ended with status ", status,
         earlier == lowbit_last_error() ? "" : text(": ", lowbit_last_error()));
  };
}

OnnxAttribute attribute_from(const lowbit_attribute& given) {
  const char* name = given.name;
  switch (given.kind) {
    case LOWBIT_ATTRIBUTE_INT:
      return non_null(static_cast<const int64_t*>(given.data), name);
    case LOWBIT_ATTRIBUTE_FLOAT:
      return double{non_null(static_cast<const float*>(given.data), name)};
    case LOWBIT_ATTRIBUTE_STRING:
      return string_from(static_cast<const char*>(given.data), name);
    case LOWBIT_ATTRIBUTE_TENSOR:
      return tensor_of(static_cast<const lowbit_tensor*>(given.data), name);
    case LOWBIT_ATTRIBUTE_TYPE:
      return declaration_from(static_cast<const lowbit_value_info*>(given.data));
    case LOWBIT_ATTRIBUTE_INTS:
      return integers_from(static_cast<const int64_t*>(given.data), given.count, name);
    case LOWBIT_ATTRIBUTE_FLOATS:
      return list_from(static_cast<const float*>(given.data), given.count, name);
    case LOWBIT_ATTRIBUTE_STRINGS: {
      std::vector<std::string> strings;
      for (const char* each :
           span_of(static_cast<const char* const*>(given.data), given.count, name)) {
        strings.emplace_back(string_from(each, name));
      }
      return strings;
    }
    default:
      fail(ErrorCode::invalid_argument, "the kind of ", name, " is ", given.kind,
           ", which is not a lowbit_attribute_kind");
  }
}

}  // namespace

lowbit_status lowbit_builder_if_else(lowbit_builder* builder, lowbit_value condition,
                                     const lowbit_body* then_branch, const lowbit_body* else_branch,
                                     lowbit_value* results) {
  return add_values(__func__, builder, results, [&](GraphBuilder& g) {
    return g.if_else({condition}, body_from(then_branch, builder), body_from(else_branch, builder));
  });
}

lowbit_status lowbit_builder_loop(lowbit_builder* builder, lowbit_value count,
                                  lowbit_value condition, const lowbit_value* state,
                                  size_t state_count, const lowbit_body* body,
                                  lowbit_value* results) {
  return add_values(__func__, builder, results, [&](GraphBuilder& g) {
    return g.loop({count}, {condition}, values_from(state, state_count, "state"),
                  body_from(body, builder));
  });
}

lowbit_status lowbit_builder_scan(lowbit_builder* builder, const lowbit_value* state,
                                  size_t state_count, const lowbit_value* scanned,
                                  size_t scanned_count, const lowbit_body* body,
                                  lowbit_value* results) {
  return add_values(__func__, builder, results, [&](GraphBuilder& g) {
    return g.scan(values_from(state, state_count, "state"),
                  values_from(scanned, scanned_count, "scanned"), body_from(body, builder));
  });
}

lowbit_status lowbit_builder_map_sequences(lowbit_builder* builder, const lowbit_value* sequences,
                                           size_t count, const lowbit_body* body,
                                           lowbit_value* results) {
  return add_values(__func__, builder, results, [&](GraphBuilder& g) {
    return g.map_sequences(values_from(sequences, count, "sequences"), body_from(body, builder));
  });
}

lowbit_status lowbit_builder_onnx(lowbit_builder* builder, const char* op,
                                  const lowbit_value* inputs, size_t input_count,
                                  const lowbit_onnx_options* options, lowbit_value* outputs,
                                  size_t output_count) {
  return add_values(__func__, builder, outputs, [&](GraphBuilder& g) {
    const auto given = read_struct(options, "options");
    OnnxAttributes attributes;
    for (const lowbit_attribute& each :
         span_of(given.attributes, given.attribute_count, "attributes")) {
      const char* name = string_from(each.name, "an attribute's name");
      require(attributes.emplace(name, attribute_from(each)).second, "the attribute \"", name,
              "\" is given twice");
    }
    return g.onnx(string_from(op, "op"), values_from(inputs, input_count, "inputs"), attributes,
                  {output_count, given.domain != nullptr ? given.domain : "", given.opset});
  });
}
