#include "support/reference.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::test {

void for_each_index(const Shape& shape, const std::function<void(const Index&)>& body) {
  Index index(shape.size());
  for (int64_t left = element_count(shape); left > 0; --left) {
    body(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

size_t position_of(const Index& index, const Shape& shape) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    position = position * shape[axis] + index[index.size() - shape.size() + axis];
  }
  return static_cast<size_t>(position);
}

double encode_level(float level, const Encoding& encoding) {
  const IntegerRange range = range_of(encoding.type);
  return std::clamp(std::nearbyint(double{level}) + encoding.zero_point,
                    static_cast<double>(range.min), static_cast<double>(range.max));
}

double stored_as(DType type, float value) {
  return type == DType::f16 ? to_float(to_half(value)) : value;
}

double ulp_error(float actual, double exact) {
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) && std::isnan(actual) ? 0 : INFINITY;
  }
  const auto capped = [](double value) { return std::clamp(value, -0x1p128, 0x1p128); };
  const int exponent = std::clamp(std::ilogb(capped(exact)), -126, 127);
  return std::ldexp(std::abs(capped(actual) - capped(exact)), 23 - exponent);
}

void expect_near(const Tensor& actual, const std::vector<double>& expected, double relative,
                 double absolute) {
  const std::vector<double> values = values_of(actual);
  ASSERT_EQ(values.size(), expected.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const double error = std::abs(values[i] - expected[i]);
    const bool near =
        std::isfinite(expected[i])
            ? error <= absolute + relative * std::abs(expected[i])
            : values[i] == expected[i] || (std::isnan(values[i]) && std::isnan(expected[i]));
    ASSERT_TRUE(near) << values[i] << " is " << error << " from " << expected[i] << " at element "
                      << i << " of " << text(actual.shape());
  }
}

void expect_in_place(const PrepareFunction& prepare, const std::vector<Tensor>& inputs,
                     size_t overwritten, const Tensor& expected) {
  static ThreadPool pool(3);
  for (const kernels::Table* table : kernels::available()) {
    const Tensor shared = inputs[overwritten].clone();
    std::vector<Shape> shapes;
    std::vector<const void*> data;
    for (const Tensor& input : inputs) {
      shapes.push_back(input.shape());
      data.push_back(input.raw_data());
    }
    void* output = shared.raw_data();
    data[overwritten] = output;
    const std::unique_ptr<ops::Prepared> prepared = prepare(*table);
    const ops::Step step = prepared->reshape(shapes);
    const AlignedBuffer workspace(step.workspace.size(pool.threads()));
    step.run({data, {&output, 1}, workspace.data()}, pool);
    expect_values(Tensor::wrap(output, expected.dtype(), step.output_shape), values_of(expected));
  }
}

}  // namespace lowbit::test
