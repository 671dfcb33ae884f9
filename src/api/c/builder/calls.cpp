#include "api/c/builder/calls.h"

#include "api/c/operator_options.h"
#include "api/c/status.h"

namespace lowbit::capi {

lowbit_status add_value(const char* function, lowbit_builder* builder, lowbit_value* result,
                        FunctionRef<Value(GraphBuilder&)> add) {
  return add_values(function, builder, result,
                    [&](GraphBuilder& g) { return std::vector{add(g)}; });
}

lowbit_status add_values(const char* function, lowbit_builder* builder, lowbit_value* results,
                         FunctionRef<std::vector<Value>(GraphBuilder&)> add) {
  return guarded(function, [&] {
    require(results != nullptr, "the pointer for the result is null");
    for (const Value value : add(non_null(builder, "builder").builder)) *results++ = value.id;
  });
}

std::vector<Value> values_from(const lowbit_value* values, size_t count, const char* name) {
  std::vector<Value> list;
  for (const lowbit_value id : span_of(values, count, name)) list.push_back({id});
  return list;
}

Shape integers_from(const int64_t* values, size_t count, const char* name) {
  return list_from(values, count, name);
}

const char* string_from(const char* letters, const char* name) { return &non_null(letters, name); }

ValueInfo declaration_from(const lowbit_value_info* info) {
  const lowbit_value_info given = read_struct(&non_null(info, "info"), "info");
  ValueInfo declared = {.name = given.name != nullptr ? given.name : "",
                        .type = dtype_from(given.type, "info->type"),
                        .is_sequence = given.is_sequence != 0,
                        .is_optional = given.is_optional != 0};
  require(given.scale != 0 || given.zero_point == 0, "info has a zero point, but no scale");
  if (given.scale != 0) declared.quantization = {declared.type, given.scale, given.zero_point};
  if (given.has_shape == 0 && given.rank == 0) return declared;
  declared.shape.emplace();
  for (const int64_t size : span_of(given.shape, given.rank, "info->shape")) {
    const char* name = given.axis_names ? given.axis_names[declared.shape->size()] : nullptr;
    declared.shape->push_back({size, name != nullptr ? name : ""});
  }
  return declared;
}

Encoding required_encoding(const lowbit_encoding* encoding) {
  return encoding_from(non_null(encoding, "encoding"), "encoding").value_or(Encoding{});
}

ResultOptions result_from(const lowbit_result_options* options) {
  const lowbit_result_options given = read_struct(options, "result");
  ResultOptions result;
  if (given.clamp != nullptr) result = {given.clamp->min, given.clamp->max};
  if (given.encoding != nullptr) result.encoding = required_encoding(given.encoding);
  return result;
}

}  // namespace lowbit::capi
