// The thin core of GraphBuilder. Every method goes through `call`, as a name and plain data, so
// that lowbit/_builder can keep the calls for a pickle.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "arrays.h"
#include "base/error.h"
#include "builder_call.h"
#include "weight_cache.h"

namespace lowbit::python {

std::vector<Value> BuilderCall::operands(size_t first, size_t last) const {
  last = std::min(last, operands_.size());
  return {operands_.data() + std::min(first, last), operands_.data() + last};
}

int64_t BuilderCall::integer(const char* name) const { return nb::cast<int64_t>(option(name)); }
double BuilderCall::number(const char* name) const { return nb::cast<double>(option(name)); }
Shape BuilderCall::integers(const char* name) const { return nb::cast<Shape>(option(name)); }

std::optional<float> BuilderCall::optional_number(const char* name) const {
  return option(name).is_none() ? std::nullopt : std::optional(static_cast<float>(number(name)));
}

std::string BuilderCall::string(const char* name) const {
  std::string value;
  require(nb::try_cast(option(name), value), name, " must be a str, not ",
          nb::repr(option(name)).c_str());
  return value;
}

size_t BuilderCall::place_among(const char* name, std::string_view names) const {
  const std::string value = string(name);
  const size_t found = text(" ", names, " ").find(text(" ", value, " "));
  require(found != std::string::npos && value.find(' ') == std::string::npos, name, " is \"", value,
          "\", but must be one of: ", names);
  return static_cast<size_t>(std::ranges::count(names.substr(0, found), ' '));
}

namespace {

std::vector<uint64_t> call_method(GraphBuilder& g, std::string_view method,
                                  const std::vector<uint64_t>& operands, const nb::dict& options) {
  std::vector<Value> values(operands.size());
  for (size_t i = 0; i < values.size(); ++i) values[i].id = operands[i];
  std::vector<uint64_t> results;
  for (const Value result : call_builder(g, method, {std::move(values), options})) {
    if (result) results.push_back(result.id);
  }
  return results;
}

nb::tuple describe_value(const GraphBuilder& g, uint64_t value) {
  const ValueInfo info = g.info({value});
  std::optional<Shape> shape;
  if (info.shape) shape.emplace();
  for (size_t i = 0; shape && i < info.shape->size(); ++i) shape->push_back((*info.shape)[i].size);
  const Encoding encoding = info.quantization.value_or(Encoding{.scale = 0});
  return nb::make_tuple(numpy_name(info.type), shape, encoding.scale, encoding.zero_point);
}

// Python keeps other threads from the builder meanwhile.
Session build_session(GraphBuilder& g, int threads, size_t memory_limit,
                      std::optional<uint64_t> seed, const nb::bytes& weight_cache) {
  return without_gil([&] {
    return g.build({.threads = threads,
                    .memory_limit = memory_limit,
                    .seed = seed,
                    .weight_cache = to_folder(weight_cache)});
  });
}

}  // namespace

void bind_builder(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<GraphBuilder>(module, "GraphBuilder")
      .def(nb::init<>())
      .def("call", call_method, "method"_a, "operands"_a, "options"_a)
      .def("info", describe_value, "value"_a)
      .def("build", build_session, "threads"_a, "memory_limit"_a, "seed"_a.none(),
           "weight_cache"_a = nb::bytes(""));
}

}  // namespace lowbit::python
