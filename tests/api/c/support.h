// Holding the C API's handles, and checking its statuses.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "lowbit/lowbit.h"

namespace lowbit::test::c {

struct Destroy {
  void operator()(lowbit_builder* handle) const { lowbit_builder_destroy(handle); }
  void operator()(lowbit_context* handle) const { lowbit_context_destroy(handle); }
  void operator()(lowbit_embedding_bag* handle) const { lowbit_embedding_bag_destroy(handle); }
  void operator()(lowbit_executor* handle) const { lowbit_executor_destroy(handle); }
  void operator()(lowbit_generator* handle) const { lowbit_generator_destroy(handle); }
  void operator()(lowbit_language_model* handle) const { lowbit_language_model_destroy(handle); }
  void operator()(lowbit_operator* handle) const { lowbit_operator_destroy(handle); }
  void operator()(lowbit_plan* handle) const { lowbit_plan_destroy(handle); }
  void operator()(lowbit_session* handle) const { lowbit_session_destroy(handle); }
  void operator()(lowbit_tensor* handle) const { lowbit_tensor_destroy(handle); }
};

template <typename Handle>
using Owned = std::unique_ptr<Handle, Destroy>;
using Sizes = std::vector<int64_t>;

inline void ok(lowbit_status status) {
  if (status != LOWBIT_OK) throw std::runtime_error(lowbit_last_error());
}

inline testing::AssertionResult refused(lowbit_status status, const std::string& words,
                                        lowbit_status expected = LOWBIT_ERROR_INVALID_ARGUMENT) {
  const std::string message = lowbit_last_error();
  if (status == expected && message.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << status << ", last error: " << message;
}

/// Calls a function whose last parameter gets a handle.
template <typename Handle, typename Function, typename... Arguments>
Owned<Handle> make(Function function, Arguments... arguments) {
  Handle* handle = nullptr;
  ok(function(arguments..., &handle));
  return Owned<Handle>(handle);
}

/// Calls a function whose last parameter is a struct to fill.
template <typename Struct, typename Function, typename... Arguments>
Struct get(Function function, Arguments... arguments) {
  Struct filled = {.struct_size = sizeof(Struct)};
  ok(function(arguments..., &filled));
  return filled;
}

inline lowbit_tensor_info info_of(const lowbit_tensor* tensor) {
  return get<lowbit_tensor_info>(lowbit_tensor_get_info, tensor);
}

inline Sizes shape_of(const lowbit_tensor* tensor) {
  const lowbit_tensor_info info = info_of(tensor);
  return {info.shape, info.shape + info.rank};
}

template <typename T>
std::vector<T> elements(const lowbit_tensor* tensor) {
  const lowbit_tensor_info info = info_of(tensor);
  const T* first = static_cast<const T*>(info.data);
  return {first, first + info.element_count};
}

inline Owned<lowbit_tensor> empty(lowbit_type type, const Sizes& shape) {
  return make<lowbit_tensor>(lowbit_tensor_create, type, shape.data(), shape.size());
}

template <typename T>
Owned<lowbit_tensor> filled(lowbit_type type, const Sizes& shape, const std::vector<T>& values) {
  Owned<lowbit_tensor> tensor = empty(type, shape);
  const lowbit_tensor_info info = info_of(tensor.get());
  if (info.byte_size != values.size() * sizeof(T)) throw std::logic_error("wrong value count");
  std::copy(values.begin(), values.end(), static_cast<T*>(info.data));
  return tensor;
}

inline Owned<lowbit_tensor> floats(const Sizes& shape, const std::vector<float>& values) {
  return filled(LOWBIT_F32, shape, values);
}

inline void set_scale(lowbit_tensor* tensor, double scale, int64_t zero_point) {
  const lowbit_quantization params = {.struct_size = sizeof params,
                                      .granularity = LOWBIT_PER_TENSOR,
                                      .count = 1,
                                      .scales = &scale,
                                      .zero_points = &zero_point};
  ok(lowbit_tensor_set_quantization(tensor, &params));
}

inline Owned<lowbit_session> load(const std::string& model,
                                  const lowbit_session_options* options = nullptr) {
  return make<lowbit_session>(lowbit_session_load_bytes, model.data(), model.size(), options);
}

}  // namespace lowbit::test::c
