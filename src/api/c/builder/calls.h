// What the C functions of the graph builder share.
#pragma once

#include "api/c/handles.h"
#include "base/function_ref.h"
#include "lowbit/graph_builder.h"

struct lowbit_builder {
  lowbit::GraphBuilder builder;
  lowbit::Shape reported_shape = {};  ///< For `lowbit_builder_get_value`.
};

namespace lowbit::capi {

/// The body of a function that adds an operator, and writes its result or all of them.
lowbit_status add_value(const char* function, lowbit_builder* builder, lowbit_value* result,
                        FunctionRef<Value(GraphBuilder&)> add);
lowbit_status add_values(const char* function, lowbit_builder* builder, lowbit_value* results,
                         FunctionRef<std::vector<Value>(GraphBuilder&)> add);

std::vector<Value> values_from(const lowbit_value* values, size_t count, const char* name);
Shape integers_from(const int64_t* values, size_t count, const char* name);
const char* string_from(const char* letters, const char* name);
ValueInfo declaration_from(const lowbit_value_info* info);
Encoding required_encoding(const lowbit_encoding* encoding);
ResultOptions result_from(const lowbit_result_options* options);

/// For the C enumerators that count from `first` in the order of the C++ ones, up to `last`.
template <typename Enum>
Enum counted(int32_t number, int32_t first, Enum last, const char* name) {
  require(number >= first && number - first <= static_cast<int32_t>(last), name, " is ", number,
          ", which is none of its enumerators");
  return static_cast<Enum>(number - first);
}

}  // namespace lowbit::capi
