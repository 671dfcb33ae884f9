#include "lowbit/session.h"

#include <algorithm>
#include <array>
#include <utility>

#include "api/c/handles.h"
#include "api/c/session.h"
#include "api/c/status.h"
#include "api/c/weight_cache.h"

using namespace lowbit;
using namespace lowbit::capi;

namespace lowbit::capi {

/// A model's inputs or outputs, with their axes as the arrays that C reads.
class Values {
 public:
  Values(const char* role, std::span<const ValueInfo> values) : role_(role), values_(values) {
    for (const ValueInfo& value : values) {
      Axes& axes = axes_.emplace_back();
      if (!value.shape) continue;
      for (const Dimension& axis : *value.shape) {
        axes.sizes.push_back(axis.size);
        axes.names.push_back(axis.name.c_str());
      }
    }
  }

  lowbit_value_info info(size_t index) const {
    const ValueInfo& value = at(index);
    return {.name = value.name.c_str(),
            .type = type_from(value.type),
            .has_shape = value.shape.has_value(),
            .rank = axes_[index].sizes.size(),
            .shape = axes_[index].sizes.data(),
            .axis_names = axes_[index].names.data(),
            .scale = value.quantization ? value.quantization->scale : 0,
            .zero_point = value.quantization ? value.quantization->zero_point : 0,
            .is_sequence = value.is_sequence,
            .is_optional = value.is_optional};
  }

  std::string name_of(const lowbit_named_tensor& given, size_t position) const {
    return given.name != nullptr ? given.name : at(position).name;
  }

 private:
  struct Axes {
    std::vector<int64_t> sizes;
    std::vector<const char*> names;
  };

  const ValueInfo& at(size_t index) const {
    require(index < values_.size(), "there is no ", role_, " at index ", index, "; the model has ",
            values_.size());
    return values_[index];
  }

  const char* role_;
  std::span<const ValueInfo> values_;
  std::vector<Axes> axes_;
};

}  // namespace lowbit::capi

struct lowbit_session {
  Session session;
  Values inputs = {"input", session.inputs()};
  Values outputs = {"output", session.outputs()};
  Values initializers = {"overridable initializer", session.overridable_initializers()};
};

namespace {

SessionOptions options_from(const lowbit_session_options* options) {
  const lowbit_session_options given = read_struct(options, "options");
  return {.threads = thread_count(given.threads),
          .memory_limit = given.memory_limit,
          .executor = given.executor != nullptr ? given.executor->executor : nullptr,
          .signature = given.signature != nullptr ? given.signature : "",
          .seed = seed_from(given.seed),
          .weight_cache = folder_from(given.weight_cache),
          .weight_cache_limit = given.weight_cache_limit};
}

NamedTensors feeds_from(const Values& declared, std::span<const lowbit_named_tensor> inputs) {
  NamedTensors feeds;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = declared.name_of(inputs[i], i);
    require(inputs[i].tensor != nullptr, "the tensor for input \"", name, "\" is null");
    const bool is_new = feeds.emplace(name, inputs[i].tensor->tensor).second;
    require(is_new, "input \"", name, "\" is given twice");
  }
  return feeds;
}

NamedTensors buffers_from(const std::vector<std::string>& names,
                          std::span<const lowbit_named_tensor> outputs) {
  NamedTensors buffers;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].tensor == nullptr) continue;
    require(std::count(names.begin(), names.end(), names[i]) == 1, "output \"", names[i],
            "\" has a buffer, so it can be asked for only once");
    buffers.emplace(names[i], outputs[i].tensor->tensor);
  }
  return buffers;
}

// All the handles are made first, so that a failure leaves the caller none to destroy.
void hand_over(std::vector<Tensor> results, std::span<lowbit_named_tensor> outputs) {
  std::vector<std::unique_ptr<lowbit_tensor>> handles(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].tensor != nullptr) continue;
    handles[i] = std::make_unique<lowbit_tensor>(lowbit_tensor{std::move(results[i])});
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (handles[i]) outputs[i].tensor = handles[i].release();
  }
}

// The tensors behind some handles, on the stack if they are few.
class TensorsOf {
 public:
  explicit TensorsOf(std::span<lowbit_tensor* const> handles) {
    if (handles.size() > few_.size()) many_.resize(handles.size());
    list_ = {many_.empty() ? few_.data() : many_.data(), handles.size()};
    for (size_t i = 0; i < handles.size(); ++i) {
      list_[i] = handles[i] != nullptr ? &handles[i]->tensor : nullptr;
    }
  }
  TensorsOf(const TensorsOf&) = delete;
  TensorsOf& operator=(const TensorsOf&) = delete;

  std::span<const Tensor* const> list() const { return list_; }

 private:
  std::array<const Tensor*, 16> few_;
  std::vector<const Tensor*> many_;
  std::span<const Tensor*> list_;
};

}  // namespace

lowbit_status capi::create_session(const char* function, const lowbit_session_options* options,
                                   lowbit_session** session,
                                   FunctionRef<Session(const SessionOptions&)> make) {
  return create(function, session, [&] { return make(::options_from(options)); });
}

lowbit_status lowbit_session_load(const char* path, const lowbit_session_options* options,
                                  lowbit_session** session) {
  return create(__func__, session, [&] {
    require(path != nullptr, "path is null");
    return Session(std::filesystem::path(path), options_from(options));
  });
}

lowbit_status lowbit_session_load_bytes(const void* model, size_t size,
                                        const lowbit_session_options* options,
                                        lowbit_session** session) {
  return create(__func__, session, [&] {
    return Session(span_of(static_cast<const std::byte*>(model), size, "model"),
                   options_from(options));
  });
}

void lowbit_session_destroy(lowbit_session* session) { delete session; }

lowbit_status lowbit_session_get_weight_cache(const lowbit_session* session,
                                              lowbit_weight_cache_info* info) {
  return guarded(__func__,
                 [&] { write_report(non_null(session, "session").session.weight_cache(), info); });
}

lowbit_status lowbit_session_get_info(const lowbit_session* session, lowbit_session_info* info) {
  return guarded(__func__, [&] {
    const Session& held = non_null(session, "session").session;
    write_struct({.input_count = held.inputs().size(),
                  .output_count = held.outputs().size(),
                  .threads = static_cast<size_t>(held.threads()),
                  .overridable_initializer_count = held.overridable_initializers().size()},
                 info, "info");
  });
}

lowbit_status lowbit_session_get_input(const lowbit_session* session, size_t index,
                                       lowbit_value_info* info) {
  return guarded(__func__, [&] {
    write_struct(non_null(session, "session").inputs.info(index), info, "info");
  });
}

lowbit_status lowbit_session_get_output(const lowbit_session* session, size_t index,
                                        lowbit_value_info* info) {
  return guarded(__func__, [&] {
    write_struct(non_null(session, "session").outputs.info(index), info, "info");
  });
}

lowbit_status lowbit_session_get_overridable_initializer(const lowbit_session* session,
                                                         size_t index, lowbit_value_info* info) {
  return guarded(__func__, [&] {
    write_struct(non_null(session, "session").initializers.info(index), info, "info");
  });
}

lowbit_status lowbit_session_run(const lowbit_session* session, const lowbit_named_tensor* inputs,
                                 size_t input_count, lowbit_named_tensor* outputs,
                                 size_t output_count, const lowbit_run_options* options) {
  return guarded(__func__, [&] {
    const lowbit_session& held = non_null(session, "session");
    const NamedTensors feeds = feeds_from(held.inputs, span_of(inputs, input_count, "inputs"));
    const std::span wanted = span_of(outputs, output_count, "outputs");
    require(!wanted.empty(), "no output is asked for");
    std::vector<std::string> names(wanted.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = held.outputs.name_of(wanted[i], i);
    hand_over(
        held.session.run(feeds, names, buffers_from(names, wanted), run_options_from(options)),
        wanted);
  });
}

lowbit_status lowbit_session_run_into(const lowbit_session* session, lowbit_tensor* const* inputs,
                                      size_t input_count, lowbit_tensor* const* outputs,
                                      size_t output_count, const lowbit_run_options* options) {
  return guarded(__func__, [&] {
    const TensorsOf feeds(span_of(inputs, input_count, "inputs"));
    const TensorsOf buffers(span_of(outputs, output_count, "outputs"));
    non_null(session, "session")
        .session.run_into(feeds.list(), buffers.list(), run_options_from(options));
  });
}
