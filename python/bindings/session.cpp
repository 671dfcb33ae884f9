// The thin core of InferenceSession. It hands plain tuples to lowbit/_session.py.
#include "lowbit/session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arrays.h"
#include "base/error.h"
#include "module.h"

namespace lowbit::python {
namespace {

using namespace nb::literals;

template <typename Item, typename Convert>
nb::list to_list(const std::vector<Item>& items, const Convert& convert) {
  nb::list list;
  for (const Item& item : items) list.append(convert(item));
  return list;
}

nb::object from_dimension(const Dimension& dimension) {
  if (dimension.size >= 0) return nb::int_(dimension.size);
  if (dimension.name.empty()) return nb::none();
  return to_str(dimension.name);
}

nb::tuple from_value(const ValueInfo& value) {
  const nb::object shape =
      value.shape ? nb::object(to_list(*value.shape, from_dimension)) : nb::none();
  return nb::make_tuple(to_str(value.name), numpy_name(value.type), shape);
}

nb::tuple from_node(const NodeReport& node) {
  return nb::make_tuple(to_str(node.name), to_str(node.op), node.precision, node.kernel,
                        nb::tuple(nb::cast(node.output_shape)), node.operations, node.seconds);
}

NamedTensors to_feeds(const std::map<std::string, nb::object>& arrays) {
  NamedTensors feeds;
  for (const auto& [name, array] : arrays) {
    feeds.emplace(name, tensor_from_array(array, text("input \"", name, "\"")));
  }
  return feeds;
}

Session from_path(const nb::bytes& path, int threads) {
  const std::string name(path.c_str(), path.size());
  return without_gil([&] { return Session(std::filesystem::path(name), {.threads = threads}); });
}

Session from_bytes(const nb::bytes& model, int threads) {
  const std::span bytes(static_cast<const std::byte*>(model.data()), model.size());
  return without_gil([&] { return Session(bytes, {.threads = threads}); });
}

NamedTensors to_buffers(const std::map<std::string, nb::object>& arrays) {
  NamedTensors buffers;
  for (const auto& [name, array] : arrays) {
    const std::string what = text("the buffer for output \"", name, "\"");
    require(is_writable_array(array), what, " must be a writable, aligned array");
    buffers.emplace(name, tensor_from_array(array, what));
  }
  return buffers;
}

nb::list run(const Session& session, const std::map<std::string, nb::object>& arrays,
             const std::vector<std::string>& output_names,
             const std::map<std::string, nb::object>& out) {
  const NamedTensors feeds = to_feeds(arrays);
  const NamedTensors buffers = to_buffers(out);
  return to_list(without_gil([&] { return session.run(feeds, output_names, buffers); }), to_numpy);
}

nb::list describe(const Session& session, const std::map<std::string, Shape>& shapes) {
  return to_list(without_gil([&] { return session.describe(shapes); }), from_node);
}

nb::list profile(const Session& session, const std::map<std::string, nb::object>& arrays,
                 int runs) {
  const NamedTensors feeds = to_feeds(arrays);
  return to_list(without_gil([&] { return session.profile(feeds, runs); }), from_node);
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def_static("from_path", from_path, "path"_a, "threads"_a)
      .def_static("from_bytes", from_bytes, "model"_a, "threads"_a)
      .def("inputs", [](const Session& self) { return to_list(self.inputs(), from_value); })
      .def("outputs", [](const Session& self) { return to_list(self.outputs(), from_value); })
      .def("threads", [](const Session& self) { return self.threads(); })
      .def("run", run, "feeds"_a, "output_names"_a, "out"_a)
      .def("describe", describe, "input_shapes"_a)
      .def("profile", profile, "feeds"_a, "runs"_a);
}

}  // namespace lowbit::python
