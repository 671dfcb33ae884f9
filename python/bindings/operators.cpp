// The core of the operator classes in lowbit/_operators.py and lowbit/_products.py.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "arrays.h"
#include "base/error.h"
#include "lowbit/channel_affine.h"
#include "lowbit/convolution.h"
#include "lowbit/matmul.h"
#include "lowbit/reduction.h"
#include "operands.h"

namespace lowbit::python {
namespace {

using namespace nb::literals;

nb::object call_plan(const Plan& plan, const Tensor& input, ThreadPool* pool) {
  return to_result(without_gil([&] { return plan(input, executor_of(pool)); }));
}

void run_plan(const Plan& plan, nb::handle x, nb::handle out, nb::handle workspace,
              ThreadPool* pool) {
  const Tensor input = to_input(x);
  const Tensor output = to_output(out);
  Executor& executor = executor_of(pool);
  const Tensor scratch = workspace.is_none() ? Tensor() : to_output(workspace, "the workspace");
  require(scratch.is_contiguous(), "the workspace must be contiguous");
  const std::span bytes(static_cast<std::byte*>(scratch.raw_data()), scratch.byte_size());
  without_gil([&] { plan.run(input, output, bytes, executor); });
}

/// An operator that remembers its last plan, since Python callers rarely keep one themselves.
class Planner {
 public:
  explicit Planner(Operator op) : op_(std::move(op)) {}

  Plan reshape(const Shape& shape) const { return op_.reshape(shape); }

  // The GIL guards `last_`; a run holds its own reference.
  nb::object call(nb::handle x, ThreadPool* pool) {
    const Tensor input = to_input(x);
    if (!last_ || last_->input_shape() != input.shape()) {
      last_ = std::make_shared<Plan>(reshape(input.shape()));
    }
    const std::shared_ptr<const Plan> plan = last_;
    return call_plan(*plan, input, pool);
  }

 private:
  Operator op_;
  std::shared_ptr<const Plan> last_;
};

template <typename Op>
struct Bound : Planner {
  explicit Bound(const Op& made) : Planner(made), op(made) {}

  Op op;
};

/// Constructs an operator in `self` without the GIL, since packing weights takes a while.
template <typename Op, typename... Arguments>
void construct(Bound<Op>* self, const Arguments&... arguments) {
  new (self) Bound<Op>(without_gil([&] { return Op(arguments...); }));
}

void bind_base(nb::module_& module) {
  const auto pool = "pool"_a.none();
  nb::class_<Plan>(module, "Plan")
      .def("output_shape", &Plan::output_shape)
      .def("output_dtype", [](const Plan& self) { return numpy_name(self.output_type()); })
      .def("kernel", &Plan::kernel)
      .def(
          "workspace_size",
          [](const Plan& self, ThreadPool* threads) {
            return self.workspace_size(executor_of(threads));
          },
          pool)
      .def("workspace_alignment", &Plan::workspace_alignment)
      .def(
          "call",
          [](const Plan& self, nb::handle x, ThreadPool* threads) {
            return call_plan(self, to_input(x), threads);
          },
          "x"_a.none(), pool)
      .def("run", run_plan, "x"_a.none(), "out"_a.none(), "workspace"_a.none(), pool);
  nb::class_<Planner>(module, "Operator")
      .def("reshape", &Planner::reshape)
      .def("call", &Planner::call, "x"_a.none(), pool);
}

void make_reduction(Bound<Reduction>* self, uint8_t function, const std::vector<int64_t>& axes,
                    bool keep_dims, const nb::tuple& input, const nb::tuple& output) {
  construct(self, static_cast<Reduce>(function),
            ReductionOptions{axes, keep_dims, to_encoding(input, "the input"),
                             to_encoding(output, "the output")});
}

void make_affine(Bound<ChannelAffine>* self, nb::handle scale, nb::handle bias, nb::handle dtype,
                 float min, float max) {
  construct(self, to_input(scale, "the scale"), to_input(bias, "the bias"),
            ChannelAffineOptions{dtype_from_numpy(dtype, "dtype"), min, max});
}

void run_affine(const Bound<ChannelAffine>& self, nb::handle x, nb::handle out, ThreadPool* pool) {
  const Tensor input = to_input(x);
  const Tensor output = to_output(out);
  without_gil([&] { self.op.run(input, output, executor_of(pool)); });
}

/// The options that Convolution and MatMul share, from the dict of `_product_options`.
template <typename Options>
Options product_options(const nb::dict& given) {
  Options options;
  options.groups = nb::cast<int64_t>(given["groups"]);
  options.input = to_encoding(nb::cast<nb::tuple>(given["input"]), "the input");
  options.output = to_encoding(nb::cast<nb::tuple>(given["output"]), "the output");
  options.weight_scales = nb::cast<std::vector<float>>(given["weight_scales"]);
  options.weight_zero_points = nb::cast<std::vector<int32_t>>(given["weight_zero_points"]);
  options.min = static_cast<float>(nb::cast<double>(given["min"]));
  options.max = static_cast<float>(nb::cast<double>(given["max"]));
  options.plain_sums = nb::cast<bool>(given["plain_sums"]);
  return options;
}

/// A list as it is, or one integer `count` times.
std::vector<int64_t> repeated(nb::handle values, int count) {
  if (!nb::isinstance<nb::int_>(values)) return nb::cast<std::vector<int64_t>>(values);
  return std::vector(static_cast<size_t>(std::max(count, 0)), nb::cast<int64_t>(values));
}

void make_convolution(Bound<Convolution>* self, nb::handle weights, nb::handle bias,
                      const nb::dict& shared, uint8_t layout, const nb::tuple& window) {
  const Tensor filters = to_input(weights, "the weights");
  auto options = product_options<ConvolutionOptions>(shared);
  options.layout = static_cast<WeightLayout>(layout);
  const bool has_group_axis =
      options.layout == WeightLayout::gkrsc || options.layout == WeightLayout::grsck;
  const int axes = filters.rank() - (has_group_axis ? 3 : 2);
  options.strides = repeated(window[0], axes);
  options.dilations = repeated(window[1], axes);
  options.padding = repeated(window[2], 2 * axes);
  construct(self, filters, to_optional_input(bias, "the bias"), options);
}

void make_matmul(Bound<MatMul>* self, nb::handle weights, nb::handle bias, const nb::dict& shared,
                 bool transposed, bool quantize_input, bool input_scale_per_call) {
  auto options = product_options<MatMulOptions>(shared);
  options.transposed = transposed;
  options.quantize_input = quantize_input;
  options.input_scale_per_call = input_scale_per_call;
  construct(self, to_input(weights, "the weights"), to_optional_input(bias, "the bias"), options);
}

template <typename Op>
nb::object unpack(const Bound<Op>& self) {
  return to_result(without_gil([&] { return self.op.unpack(); }));
}

}  // namespace

void bind_operators(nb::module_& module) {
  bind_base(module);
  nb::class_<Bound<Convolution>, Planner>(module, "Convolution")
      .def("__init__", make_convolution, "weights"_a.none(), "bias"_a.none(), "shared"_a,
           "layout"_a, "window"_a)
      .def("unpack", unpack<Convolution>);
  nb::class_<Bound<MatMul>, Planner>(module, "MatMul")
      .def("__init__", make_matmul, "weights"_a.none(), "bias"_a.none(), "shared"_a, "transposed"_a,
           "quantize_input"_a, "input_scale_per_call"_a)
      .def("unpack", unpack<MatMul>);
  nb::class_<Bound<Reduction>, Planner>(module, "Reduction").def("__init__", make_reduction);
  nb::class_<Bound<ChannelAffine>, Planner>(module, "ChannelAffine")
      .def("__init__", make_affine)
      .def("run", run_affine, "x"_a.none(), "out"_a.none(), "pool"_a.none());
}

}  // namespace lowbit::python
