// The thin core of InferenceSession. It hands plain tuples to lowbit/_session.py.
#include "lowbit/session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "arrays.h"
#include "base/error.h"
#include "module.h"
#include "plain_run.h"
#include "runs.h"
#include "weight_cache.h"

namespace lowbit::python {
namespace {

using namespace nb::literals;

nb::object from_dimension(const Dimension& dimension) {
  if (dimension.size >= 0) return nb::int_(dimension.size);
  if (dimension.name.empty()) return nb::none();
  return to_str(dimension.name);
}

nb::tuple from_value(const ValueInfo& value) {
  const nb::object shape =
      value.shape ? nb::object(to_list(*value.shape, from_dimension)) : nb::none();
  std::string type = numpy_name(value.type);
  if (value.is_sequence) type = text("seq(", type, ")");
  if (value.is_optional) type = text("optional(", type, ")");
  if (!value.quantization)
    return nb::make_tuple(to_str(value.name), type, shape, nb::none(), nb::none());
  return nb::make_tuple(to_str(value.name), type, shape, value.quantization->scale,
                        value.quantization->zero_point);
}

nb::tuple metadata_of(const Session& session) {
  const ModelMetadata& model = session.metadata();
  const nb::dict properties;
  for (const auto& [key, value] : model.properties) properties[to_str(key)] = to_str(value);
  return nb::make_tuple(to_str(model.producer_name), to_str(model.domain),
                        to_str(model.description), model.version, to_str(model.graph_name),
                        to_str(model.graph_description), properties);
}

// None, a list of arrays or an array, as the model declares the input.
Tensor to_feed(const Session& session, const std::string& name, nb::handle value) {
  const std::string what = text("input \"", name, "\"");
  if (!value.is_none() && !nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    return tensor_from_array(value, what);
  }
  const auto input = std::ranges::find(session.inputs(), name, &ValueInfo::name);
  if (input == session.inputs().end()) return tensor_from_array(value, what);
  if (value.is_none() && input->is_optional) return Tensor::none(input->type);
  if (value.is_none() || !input->is_sequence) return tensor_from_array(value, what);
  std::vector<Tensor> items;
  for (const nb::handle item : value) {
    items.push_back(tensor_from_array(item, text("item ", items.size(), " of ", what)));
  }
  return with_context(what, [&] { return Tensor::sequence(input->type, std::move(items)); });
}

NamedTensors to_feeds(const Session& session, const std::map<std::string, nb::object>& arrays) {
  NamedTensors feeds;
  for (const auto& [name, array] : arrays) feeds.emplace(name, to_feed(session, name, array));
  return feeds;
}

Session from_path(const nb::bytes& path, int threads, size_t memory_limit,
                  std::optional<uint64_t> seed, const std::string& signature,
                  const nb::bytes& weight_cache, uint64_t weight_cache_limit) {
  const std::filesystem::path name(std::string(path.c_str(), path.size()));
  const SessionOptions options = {.threads = threads,
                                  .memory_limit = memory_limit,
                                  .signature = signature,
                                  .seed = seed,
                                  .weight_cache = to_folder(weight_cache),
                                  .weight_cache_limit = weight_cache_limit};
  return without_gil([&] { return Session(name, options); });
}

Session from_bytes(const nb::bytes& model, int threads, size_t memory_limit,
                   std::optional<uint64_t> seed, const std::string& signature,
                   const nb::bytes& weight_cache, uint64_t weight_cache_limit) {
  const std::span bytes(static_cast<const std::byte*>(model.data()), model.size());
  const auto release = [](PyObject* held) {
    const nb::gil_scoped_acquire gil;
    Py_DECREF(held);
  };
  const SessionOptions options = {.threads = threads,
                                  .memory_limit = memory_limit,
                                  .signature = signature,
                                  .seed = seed,
                                  .bytes_owner = {model.inc_ref().ptr(), release},
                                  .weight_cache = to_folder(weight_cache),
                                  .weight_cache_limit = weight_cache_limit};
  return without_gil([&] { return Session(bytes, options); });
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
             const std::map<std::string, nb::object>& out, const RunSettings* settings,
             bool handles_signals) {
  const NamedTensors feeds = to_feeds(session, arrays);
  const NamedTensors buffers = to_buffers(out);
  RunOptions options = stopped_by(settings, handles_signals);
  if (settings != nullptr) options.seed = settings->seed;
  return to_list(without_gil([&] { return session.run(feeds, output_names, buffers, options); }),
                 from_result);
}

nb::list describe(const Session& session, const std::map<std::string, Shape>& shapes,
                  bool handles_signals) {
  const RunOptions options = stopped_by(nullptr, handles_signals);
  return to_list(without_gil([&] { return session.describe(shapes, options); }), from_node);
}

nb::list profile(const Session& session, const std::map<std::string, nb::object>& arrays, int runs,
                 bool handles_signals) {
  const NamedTensors feeds = to_feeds(session, arrays);
  const RunOptions options = stopped_by(nullptr, handles_signals);
  return to_list(without_gil([&] { return session.profile(feeds, runs, options); }), from_node);
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<RunSettings>(module, "RunOptions", "Options for `InferenceSession.run`.")
      .def(nb::init<>())
      .def_prop_rw(
          "terminate", [](const RunSettings& self) { return self.terminate.load(); },
          [](RunSettings& self, bool is_set) { self.terminate = is_set; },
          "While it is true, runs with these options stop and raise `CancelledError`.")
      .def_rw(
          "seed", &RunSettings::seed, "seed"_a.none(),
          "If set, a run draws the random numbers of the first run of a session with this seed.");
  nb::class_<Session>(module, "Session")
      .def_static("from_path", from_path, "path"_a, "threads"_a, "memory_limit"_a,
                  "seed"_a.none() = nb::none(), "signature"_a = "",
                  "weight_cache"_a = nb::bytes(""), "weight_cache_limit"_a = 0)
      .def_static("from_bytes", from_bytes, "model"_a, "threads"_a, "memory_limit"_a,
                  "seed"_a.none() = nb::none(), "signature"_a = "",
                  "weight_cache"_a = nb::bytes(""), "weight_cache_limit"_a = 0)
      .def("inputs", [](const Session& self) { return to_list(self.inputs(), from_value); })
      .def("outputs", [](const Session& self) { return to_list(self.outputs(), from_value); })
      .def("overridable_initializers",
           [](const Session& self) { return to_list(self.overridable_initializers(), from_value); })
      .def("metadata", metadata_of)
      .def("threads", [](const Session& self) { return self.threads(); })
      .def("weight_cache", [](const Session& self) { return from_report(self.weight_cache()); })
      .def("run", run, "feeds"_a, "output_names"_a, "out"_a, "options"_a.none(),
           "handles_signals"_a)
      .def("run_plain", run_plain, "feeds"_a.none(), "output_names"_a.none(), "blanks"_a,
           "handles_signals"_a)
      .def("describe", describe, "input_shapes"_a, "handles_signals"_a)
      .def("profile", profile, "feeds"_a, "runs"_a, "handles_signals"_a);
}

}  // namespace lowbit::python
