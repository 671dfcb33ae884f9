// Plain arithmetic to compare elementwise operators, pools and reductions with.
#pragma once

#include <vector>

#include "lowbit/quant_params.h"
#include "support/harness.h"

namespace lowbit::test {

using Index = std::vector<int64_t>;

/// Calls `body` with each index of `shape`, in row-major order.
void for_each_index(const Shape& shape, const std::function<void(const Index&)>& body);

/// The row-major position of `index` in a tensor of `shape` that is broadcast to hold it.
size_t position_of(const Index& index, const Shape& shape);

/// `clamp(zero_point + rne(level))`.
double encode_level(float level, const Encoding& encoding);

/// `value` after it is stored as f32 or f16.
double stored_as(DType type, float value);

/// In units of the spacing of floats at `exact`. Overflow counts as the next power of two.
double ulp_error(float actual, double exact);

/// Fails the test at the first element that is further than `absolute + relative * |expected|` from
/// its expected value. An expected NaN or infinity must be met exactly.
void expect_near(const Tensor& actual, const std::vector<double>& expected, double relative,
                 double absolute = 0);

/// Fails the test unless, on every back end, writing over `inputs[overwritten]` gives `expected`.
void expect_in_place(const PrepareFunction& prepare, const std::vector<Tensor>& inputs,
                     size_t overwritten, const Tensor& expected);

}  // namespace lowbit::test
