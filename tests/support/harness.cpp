#include "support/harness.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <optional>

#include "support/guarded_buffer.h"
#include "tensor/dtype.h"

namespace lowbit::test {
namespace {

template <typename Body>
void with_elements(const Tensor& tensor, const Body& body) {
  switch (tensor.dtype()) {
    case DType::f32:
      return body(tensor.data<float>());
    case DType::f16:
      return body(tensor.data<Half>());
    case DType::u8:
      return body(tensor.data<uint8_t>());
    case DType::s8:
      return body(tensor.data<int8_t>());
    case DType::u16:
      return body(tensor.data<uint16_t>());
    case DType::s16:
      return body(tensor.data<int16_t>());
    case DType::s32:
      return body(tensor.data<int32_t>());
    case DType::s64:
      return body(tensor.data<int64_t>());
    case DType::boolean:
      return body(tensor.data<bool>());
    default:
      FAIL() << "the harness has no " << name_of(tensor.dtype());
  }
}

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  if (std::memcmp(a.raw_data(), b.raw_data(), a.byte_size()) == 0) return true;
  if (!is_float(a.dtype())) return false;
  const std::vector<double> left = values_of(a);
  const std::vector<double> right = values_of(b);
  return std::equal(left.begin(), left.end(), right.begin(), [](double x, double y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  });
}

Tensor run_guarded(const ops::Step& step, const std::vector<Tensor>& inputs, DType output_type,
                   Executor& executor, Guard guard) {
  std::deque<GuardedBuffer> buffers;
  std::vector<const void*> input_data;
  for (const Tensor& input : inputs) {
    std::byte* data = buffers.emplace_back(input.byte_size(), guard).data();
    std::memcpy(data, input.contiguous().raw_data(), input.byte_size());
    input_data.push_back(data);
  }
  Tensor output = Tensor::empty(output_type, step.output_shape);
  void* output_data = buffers.emplace_back(output.byte_size(), guard).data();
  const GuardedBuffer workspace(step.workspace.size(executor.threads()), guard);
  step.run({input_data, {&output_data, 1}, workspace.data()}, executor);
  std::memcpy(output.raw_data(), output_data, output.byte_size());
  return output;
}

// Emulators are slow. With LOWBIT_TEST_BRIEFLY set, the scalar back end runs once and the one in
// use twice, and no other runs.
bool is_left_out(const kernels::Table* table, int threads, Guard guard) {
  static const bool is_brief = std::getenv("LOWBIT_TEST_BRIEFLY") != nullptr;
  if (!is_brief) return false;
  if (table == &kernels::active()) return threads != (guard == Guard::before ? 1 : 3);
  return table != kernels::available().front() || threads != 1 || guard != Guard::before;
}

}  // namespace

// The standard distributions differ between libraries; these give the same data everywhere.
int64_t random_int(Random& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1));
}

float random_float(Random& random, float low, float high) {
  return low + (high - low) * static_cast<float>(random() >> 8) * 0x1p-24F;
}

Tensor random_tensor(Random& random, DType type, const Shape& shape) {
  Tensor tensor = Tensor::empty(type, shape);
  if (is_float(type)) {
    std::vector<double> values(static_cast<size_t>(tensor.size()));
    for (double& value : values) value = random_float(random, -1, 1);
    return tensor_of(type, shape, values);
  }
  auto* bytes = static_cast<uint8_t*>(tensor.raw_data());
  std::generate_n(bytes, tensor.byte_size(), [&] { return static_cast<uint8_t>(random()); });
  return tensor;
}

Tensor tensor_of(DType type, const Shape& shape, const std::vector<double>& values) {
  Tensor tensor = Tensor::empty(type, shape);
  require(tensor.size() == std::ssize(values), values.size(), " values for the shape ", shape);
  with_elements(tensor, [&]<typename T>(T* out) {
    for (const double value : values) {
      if constexpr (std::is_same_v<T, Half>) {
        *out++ = to_half(static_cast<float>(value));
      } else {
        *out++ = static_cast<T>(value);
      }
    }
  });
  return tensor;
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(static_cast<size_t>(tensor.size()));
  with_elements(tensor.int_repr().contiguous(), [&]<typename T>(T* in) {
    for (double& value : values) {
      if constexpr (std::is_same_v<T, Half>) {
        value = to_float(*in++);
      } else {
        value = static_cast<double>(*in++);
      }
    }
  });
  return values;
}

Tensor run_everywhere(const PrepareFunction& prepare, const std::vector<Tensor>& inputs,
                      DType output_type) {
  static std::array pools = {ThreadPool(1), ThreadPool(2), ThreadPool(3), ThreadPool(4),
                             ThreadPool(5)};
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back(input.shape());

  std::optional<Tensor> first;
  for (const kernels::Table* table : kernels::available()) {
    if (is_left_out(table, 1, Guard::before)) continue;
    const std::unique_ptr<ops::Prepared> prepared = prepare(*table);
    const ops::Step step = prepared->reshape(shapes);
    for (ThreadPool& pool : pools) {
      for (const Guard guard : {Guard::before, Guard::after}) {
        if (is_left_out(table, pool.threads(), guard)) continue;
        const Tensor output = run_guarded(step, inputs, output_type, pool, guard);
        if (!first) first = output;
        if (!same_bits(*first, output)) {
          ADD_FAILURE() << step.kernel << " on " << pool.threads()
                        << " threads differs from the scalar back end on one";
          return output;
        }
      }
    }
  }
  return first.value_or(Tensor());
}

void expect_values(const Tensor& actual, const std::vector<double>& expected) {
  const std::vector<double> values = values_of(actual);
  ASSERT_EQ(values.size(), expected.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == expected[i] || (std::isnan(values[i]) && std::isnan(expected[i]))) continue;
    ASSERT_EQ(values[i], expected[i]) << "at element " << i << " of " << text(actual.shape());
  }
}

void expect_error(const std::function<void()>& call, const std::string& fragment) {
  try {
    call();
    ADD_FAILURE() << "no error; expected one with \"" << fragment << '"';
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(fragment), std::string::npos)
        << "the error was: " << error.what();
  }
}

}  // namespace lowbit::test
