// The thin core of InferenceSession. It hands plain tuples to lowbit/_session.py.
#include "lowbit/session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <chrono>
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

nb::tuple metadata_of(const Session& session) {
  const ModelMetadata& model = session.metadata();
  const nb::dict properties;
  for (const auto& [key, value] : model.properties) properties[to_str(key)] = to_str(value);
  return nb::make_tuple(to_str(model.producer_name), to_str(model.domain),
                        to_str(model.description), model.version, to_str(model.graph_name),
                        to_str(model.graph_description), properties);
}

NamedTensors to_feeds(const std::map<std::string, nb::object>& arrays) {
  NamedTensors feeds;
  for (const auto& [name, array] : arrays) {
    feeds.emplace(name, tensor_from_array(array, text("input \"", name, "\"")));
  }
  return feeds;
}

Session from_path(const nb::bytes& path, int threads, size_t memory_limit) {
  const std::filesystem::path name(std::string(path.c_str(), path.size()));
  return without_gil([&] { return Session(name, {threads, memory_limit}); });
}

Session from_bytes(const nb::bytes& model, int threads, size_t memory_limit) {
  const std::span bytes(static_cast<const std::byte*>(model.data()), model.size());
  return without_gil([&] { return Session(bytes, {threads, memory_limit}); });
}

struct Termination {
  std::atomic<bool> is_set = false;
};

// Python's signal handlers run only when its main thread lets them. Taking the GIL for that can
// take milliseconds, so it is done rarely.
RunOptions stopped_by(const Termination* termination, bool handles_signals) {
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{200};
  return {[termination, handles_signals, due = Clock::now() + kInterval]() mutable {
    if (handles_signals && Clock::now() >= due) {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      due = Clock::now() + kInterval;
    }
    return termination != nullptr && termination->is_set;
  }};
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
             const std::map<std::string, nb::object>& out, const Termination* termination,
             bool handles_signals) {
  const NamedTensors feeds = to_feeds(arrays);
  const NamedTensors buffers = to_buffers(out);
  const RunOptions options = stopped_by(termination, handles_signals);
  return to_list(without_gil([&] { return session.run(feeds, output_names, buffers, options); }),
                 to_numpy);
}

nb::list describe(const Session& session, const std::map<std::string, Shape>& shapes,
                  bool handles_signals) {
  const RunOptions options = stopped_by(nullptr, handles_signals);
  return to_list(without_gil([&] { return session.describe(shapes, options); }), from_node);
}

nb::list profile(const Session& session, const std::map<std::string, nb::object>& arrays, int runs,
                 bool handles_signals) {
  const NamedTensors feeds = to_feeds(arrays);
  const RunOptions options = stopped_by(nullptr, handles_signals);
  return to_list(without_gil([&] { return session.profile(feeds, runs, options); }), from_node);
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<Termination>(module, "RunOptions", "Options for `InferenceSession.run`.")
      .def(nb::init<>())
      .def_prop_rw(
          "terminate", [](const Termination& self) { return self.is_set.load(); },
          [](Termination& self, bool is_set) { self.is_set = is_set; },
          "While it is true, runs with these options stop and raise `CancelledError`.");
  nb::class_<Session>(module, "Session")
      .def_static("from_path", from_path, "path"_a, "threads"_a, "memory_limit"_a)
      .def_static("from_bytes", from_bytes, "model"_a, "threads"_a, "memory_limit"_a)
      .def("inputs", [](const Session& self) { return to_list(self.inputs(), from_value); })
      .def("outputs", [](const Session& self) { return to_list(self.outputs(), from_value); })
      .def("metadata", metadata_of)
      .def("threads", [](const Session& self) { return self.threads(); })
      .def("run", run, "feeds"_a, "output_names"_a, "out"_a, "options"_a.none(),
           "handles_signals"_a)
      .def("describe", describe, "input_shapes"_a, "handles_signals"_a)
      .def("profile", profile, "feeds"_a, "runs"_a, "handles_signals"_a);
}

}  // namespace lowbit::python
