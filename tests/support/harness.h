// Running an operator in every way that must not change its result.
#pragma once

#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "kernels/dispatch.h"
#include "lowbit/tensor.h"
#include "ops/step.h"

namespace lowbit::test {

using Random = std::mt19937;

/// From `low` to `high`, both included.
int64_t random_int(Random& random, int64_t low, int64_t high);
float random_float(Random& random, float low, float high);

/// Integers over their type's full range; floats from -1 to 1.
Tensor random_tensor(Random& random, DType type, const Shape& shape);

/// A tensor of these values, each converted to `type`.
Tensor tensor_of(DType type, const Shape& shape, const std::vector<double>& values);
/// The stored elements in row-major order.
std::vector<double> values_of(const Tensor& tensor);

using PrepareFunction = std::function<std::unique_ptr<ops::Prepared>(const kernels::Table&)>;

/// Runs an operator on every back end at 1 to 5 threads, with each buffer against a guard page on
/// either side. Fails the test unless all runs give the same bytes (a NaN may have any payload),
/// and returns that output.
Tensor run_everywhere(const PrepareFunction& prepare, const std::vector<Tensor>& inputs,
                      DType output_type);

/// Fails the test at the first element that differs. NaN equals NaN.
void expect_values(const Tensor& actual, const std::vector<double>& expected);

/// Fails the test unless `call` throws a lowbit::Error whose message contains `fragment`.
void expect_error(const std::function<void()>& call, const std::string& fragment);

}  // namespace lowbit::test
