// What only C++ has. The operators are tested from Python, in tests/python/builder.
#include "lowbit/graph_builder.h"

#include <gtest/gtest.h>

#include "lowbit/convolution.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

using enum DType;

Session sum_and_product() {
  GraphBuilder g;
  const Value a = g.input("a", f32, {"n", 2});
  const Value b = g.input("b", f32, {-1});
  g.output("sum", g.add(a, b, {.max = 20}));
  g.output("product", g.flatten(g.multiply(a, b), 0));
  return g.build({.threads = 1});
}

TEST(GraphBuilder, AQuantizedConvolutionHasTheBitsOfTheOperator) {
  Random random(1);
  const Encoding input = {u8, 0.02F, 100};
  const Encoding output = {s8, 0.3F, -4};
  const Tensor x = random_tensor(random, u8, {2, 9, 9, 8});
  const Tensor weights = random_tensor(random, s8, {6, 3, 3, 4})
                             .with_quant_params(QuantParams::per_channel(
                                 {0.01, 0.02, 0.03, 0.01, 0.02, 0.005}, {0, 0, 0, 0, 0, 0}, 0));
  const Tensor bias = tensor_of(s32, {6}, {900, -40000, 3, 0, 12345, -7});
  GraphBuilder g;
  const Value y =
      g.convolution(g.input("x", input, {"batch", "height", "width", 8}), g.constant(weights),
                    {.bias = g.constant(bias),
                     .groups = 2,
                     .window = {.strides = {2, 1}, .padding = {1, 1, 1, 1}},
                     .result = {.min = 0, .encoding = output}});
  EXPECT_EQ(g.info(y).quantization, output);
  g.output("y", g.named(y, "layer"));
  const Session session = g.build();

  const Convolution direct(weights, bias,
                           {.groups = 2,
                            .strides = {2, 1},
                            .padding = {1, 1, 1, 1},
                            .input = input,
                            .output = output,
                            .min = 0});
  expect_values(session.run({{"x", x}})[0], values_of(direct(x)));
  const std::vector<NodeReport> nodes = session.describe({{"x", x.shape()}});
  ASSERT_EQ(nodes.size(), 1);
  EXPECT_EQ(nodes[0].name + " " + nodes[0].precision, "layer int8");
}

TEST(GraphBuilder, CopiesAConstantUnlessItIsBorrowed) {
  const Tensor table = tensor_of(f32, {2}, {1, 2});
  GraphBuilder g;
  const Value index = g.input("index", s64, {});
  g.output("copied", g.gather(g.constant(table), index));
  g.output("borrowed", g.gather(g.constant(table, Ownership::borrow), index));
  const Session session = g.build();
  table.data<float>()[1] = 5;
  const std::vector<Tensor> outputs = session.run({{"index", tensor_of(s64, {}, {1})}});
  expect_values(outputs[0], {2});
  expect_values(outputs[1], {5});
}

TEST(GraphBuilder, RefusesValuesThatAreNotItsOwn) {
  GraphBuilder g;
  GraphBuilder other;
  const Value x = g.input("x", f32, {1});
  const Value foreign = other.input("x", f32, {1});
  expect_error([&] { g.add(x, foreign); }, "(Add): the second input belongs to another builder");
  expect_error([&] { g.relu({}); }, "(Relu): the input is missing");
  expect_error([&] { g.relu({x.id + 1}); }, "belongs to another builder");
  GraphBuilder moved = std::move(g);
  moved.output("y", moved.onnx("LeakyRelu", {x}, {{"alpha", 0.5}})[0]);
  expect_values(moved.build().run({{"x", tensor_of(f32, {1}, {-3})}})[0], {-1.5});
  expect_error([&] { moved.relu(x); }, "only once");
}

TEST(RunInto, FillsTheBuffersForEachShape) {
  const Session session = sum_and_product();
  const Tensor b = tensor_of(f32, {2}, {10, 20});
  const Tensor a = tensor_of(f32, {2, 2}, {1, 3, 2, -4}).permute({1, 0});
  const Tensor sum = Tensor::empty(f32, {2, 2});
  const Tensor product = Tensor::empty(f32, {4});
  session.run_into({&a, &b}, {&sum, &product});
  expect_values(sum, {11, 20, 13, 16});
  expect_values(product, {10, 40, 30, -80});

  session.run({{"a", a}, {"b", b}}, {"sum"});
  const Tensor row = a.slice(0, 1, 2);
  const Tensor row_sum = sum.slice(0, 0, 1);
  const Tensor row_product = product.slice(0, 0, 2);
  session.run_into({&row, &b}, {&row_sum, &row_product});
  expect_values(sum, {13, 16, 13, 16});
  expect_values(product, {30, -80, 30, -80});
}

TEST(RunInto, ChecksWhatRunDoes) {
  const Session session = sum_and_product();
  const Tensor a = tensor_of(f32, {1, 2}, {1, 2});
  const Tensor b = tensor_of(f32, {2}, {1, 2});
  const Tensor sum = Tensor::empty(f32, {1, 2});
  const Tensor product = Tensor::empty(f32, {2});
  const Tensor inside_sum = sum[0];
  const Tensor longer = Tensor::empty(f32, {3});
  const Tensor integers = Tensor::empty(s32, {2});
  expect_error([&] { session.run_into({&a}, {&sum, &product}); }, R"(inputs, which are "a", "b")");
  expect_error([&] { session.run_into({&a, &b}, {&sum}); }, "1 tensors are given");
  expect_error([&] { session.run_into({&a, nullptr}, {&sum, &product}); }, "\"b\" is missing");
  expect_error([&] { session.run_into({&b, &b}, {&sum, &product}); }, "expects [n, 2]");
  expect_error([&] { session.run_into({&a, &b}, {&sum, nullptr}); }, "is null");
  expect_error([&] { session.run_into({&a, &b}, {&sum, &b}); }, "overlaps input \"b\"");
  expect_error([&] { session.run_into({&a, &b}, {&sum, &inside_sum}); }, "overlaps that for");
  expect_error([&] { session.run_into({&a, &b}, {&sum, &longer}); }, "has shape [3]");
  expect_error([&] { session.run_into({&a, &b}, {&sum, &integers}); }, "has type s32");
  expect_error(
      [&] {
        session.run_into({&a, &b}, {&sum, &product}, {[] { return true; }});
      },
      "cancelled");
}

}  // namespace
}  // namespace lowbit::test
