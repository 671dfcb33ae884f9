#include "lowbit/session.h"

#include <algorithm>
#include <atomic>
#include <random>

#include "api/calls.h"
#include "api/loaded_model.h"
#include "api/weight_cache.h"
#include "base/call_account.h"
#include "import/formats.h"
#include "runtime/profile.h"

namespace lowbit {
namespace {

uint64_t seed_for(const SessionOptions& options) {
  if (options.seed) return *options.seed;
  std::random_device system;
  return std::uniform_int_distribution<uint64_t>()(system);
}

// Marks the outputs that a run needs; empty if it needs all.
std::vector<bool> wanted_outputs(const api::Signature& outputs,
                                 const std::vector<std::string>& names,
                                 const NamedTensors& buffers) {
  if (names.empty()) return {};
  std::vector<bool> wanted(outputs.values().size());
  for (const std::string& name : names) wanted[outputs.index_of(name)] = true;
  for (const auto& [name, buffer] : buffers) wanted[outputs.index_of(name)] = true;
  if (std::find(wanted.begin(), wanted.end(), false) == wanted.end()) wanted.clear();
  return wanted;
}

// Copies only an output that no step wrote in its buffer.
void deliver(const Tensor& output, const std::string& name, const Tensor& buffer) {
  require(buffer.shape() == output.shape(), "the buffer for output \"", name, "\" has shape ",
          buffer.shape(), ", but the output has ", output.shape());
  if (buffer.raw_data() != output.raw_data()) buffer.copy_from(output);
}

}  // namespace

class Session::Impl {
 public:
  template <typename From>
  static std::unique_ptr<Impl> load(const std::string& file, const From& from,
                                    const SessionOptions& options) {
    auto threads =
        api::running([&] { return api::executor_for(options.threads, options.executor); });
    return api::loading(file, options.memory_limit, [&] {
      const ReadOptions reading = {options.signature, options.bytes_owner};
      const auto dependencies = [&] {
        return api::dependencies_of(from, "session " + options.signature);
      };
      cache::Loaded loaded = cache::load(
          {options.weight_cache, options.weight_cache_limit, from, dependencies, *threads}, [&] {
            return api::LoadedModel::load([&] { return read_model(from, reading); }, *threads);
          });
      auto impl = std::make_unique<Impl>(
          file, std::static_pointer_cast<api::LoadedModel>(std::move(loaded.model)),
          std::move(threads), seed_for(options));
      impl->weight_cache_ = std::move(loaded.report);
      return impl;
    });
  }

  static std::unique_ptr<Impl> build(const std::function<graph::Model()>& take,
                                     const SessionOptions& options) {
    auto threads =
        api::running([&] { return api::executor_for(options.threads, options.executor); });
    return api::loading("", options.memory_limit, [&] {
      auto model = api::LoadedModel::load(take, *threads);
      auto impl =
          std::make_unique<Impl>("", std::move(model), std::move(threads), seed_for(options));
      if (!options.weight_cache.empty()) {
        impl->weight_cache_ = {.outcome = WeightCacheReport::Outcome::unused,
                               .problem = "only models from files or bytes are cached"};
      }
      return impl;
    });
  }

  Impl(std::string file, std::shared_ptr<api::LoadedModel> model, std::shared_ptr<Executor> threads,
       uint64_t seed)
      : file_(std::move(file)),
        memory_(current_account()),
        threads_(std::move(threads)),
        model_(std::move(model)),
        variants_(*model_, memory_, *threads_),
        seed_(seed) {}

  const api::LoadedModel& model() const { return *model_; }
  int threads() const { return threads_->threads(); }
  const WeightCacheReport& weight_cache() const { return weight_cache_; }

  std::vector<Tensor> run(const NamedTensors& feeds, const std::vector<std::string>& names,
                          const NamedTensors& buffers, const RunOptions& options) {
    const api::Signature& outputs = model_->outputs;
    const uint64_t number = options.seed ? 0 : runs_.fetch_add(1, std::memory_order_relaxed);
    return as_call(feeds, [&](api::LoadedModel& model) {
      outputs.check_buffers(buffers, feeds);
      const auto execution = model.start(feeds, wanted_outputs(outputs, names, buffers));
      execution->seed(options.seed.value_or(seed_), number);
      for (const auto& [name, buffer] : buffers) execution->offer(outputs.index_of(name), buffer);
      execution->run(options);
      for (const auto& [name, buffer] : buffers) {
        deliver(execution->output(outputs.index_of(name)), name, buffer);
      }
      std::vector<Tensor> results;
      const size_t count = names.empty() ? outputs.values().size() : names.size();
      results.reserve(count);
      for (size_t i = 0; i < count; ++i) {
        const size_t index = names.empty() ? i : outputs.index_of(names[i]);
        const auto given = buffers.find(outputs.values()[index].name);
        results.push_back(given == buffers.end() ? execution->take_output(index) : given->second);
      }
      model.variables.update(*execution);
      return results;
    });
  }

  void run_into(api::TensorList feeds, api::TensorList buffers, const RunOptions& options) {
    const uint64_t number = options.seed ? 0 : runs_.fetch_add(1, std::memory_order_relaxed);
    // Nothing is returned, so the call needs no account of its own.
    as_call<ChargeTo>({}, [&](api::LoadedModel& model) {
      model.inputs.check(feeds);
      model.outputs.check_buffers(buffers, model.inputs, feeds);
      const auto execution = model.start_in_order(feeds);
      execution->seed(options.seed.value_or(seed_), number);
      for (size_t i = 0; i < buffers.size(); ++i) execution->offer(i, *buffers[i]);
      execution->run(options);
      for (size_t i = 0; i < buffers.size(); ++i) {
        deliver(execution->output(i), model.outputs.values()[i].name, *buffers[i]);
      }
      model.variables.update(*execution);
    });
  }

  std::vector<NodeReport> describe(const std::map<std::string, Shape>& shapes,
                                   const RunOptions& options) {
    return as_call({}, [&](api::LoadedModel& model) {
      const NamedTensors feeds = model.inputs.stand_ins(shapes);
      const auto execution = model.start(feeds);
      execution->seed(seed_, 0);
      execution->plan(options);
      return execution->report();
    });
  }

  std::vector<NodeReport> profile(const NamedTensors& feeds, int runs, const RunOptions& options) {
    require(runs >= 1, "the number of runs is ", runs, ", but must be at least 1");
    return as_call(feeds, [&](api::LoadedModel& model) {
      const auto execution = model.start(feeds);
      return runtime::profile(*execution, runs, seed_, options);
    });
  }

 private:
  // What earlier calls left for reuse must not be why this one runs out of memory.
  template <typename Account = CallAccount, typename Body>
  std::invoke_result_t<Body, api::LoadedModel&> as_call(const NamedTensors& feeds,
                                                        const Body& body) {
    const auto call = [&] {
      const std::shared_ptr<api::LoadedModel> variant = variant_for(feeds);
      api::LoadedModel& model = variant ? *variant : *model_;
      const auto attempt = [&] {
        const Account account(memory_);
        return body(model);
      };
      const std::unique_lock turn = model.variables.take_turn();
      const SharedExecutor::Caller caller(shared_);
      const bool has_leftovers = model.executions.has_idle() || model_->executions.has_idle();
      try {
        return attempt();
      } catch (const Error& error) {
        if (error.code() != ErrorCode::limit_exceeded || !has_leftovers) throw;
      }
      model.executions.drop_idle();
      model_->executions.drop_idle();
      return attempt();
    };
    return api::running(call, file_);
  }

  // Null unless an initializer is fed.
  std::shared_ptr<api::LoadedModel> variant_for(const NamedTensors& feeds) {
    std::set<std::string> names;
    for (const auto& [name, feed] : feeds) {
      if (model_->overridable.contains(name)) names.insert(name);
    }
    return names.empty() ? nullptr : variants_.with_inputs(names);
  }

  std::string file_;
  std::shared_ptr<MemoryAccount> memory_;
  std::shared_ptr<Executor> threads_;
  // Null if the caller gave an executor.
  const SharedExecutor* shared_ = dynamic_cast<const SharedExecutor*>(threads_.get());
  std::shared_ptr<api::LoadedModel> model_;
  api::Variants variants_;
  WeightCacheReport weight_cache_;
  uint64_t seed_;
  std::atomic<uint64_t> runs_ = 0;
};

Session::Session(const std::filesystem::path& path, const SessionOptions& options)
    : impl_(Impl::load(path.string(), path, options)) {}

Session::Session(std::span<const std::byte> model, const SessionOptions& options)
    : impl_(Impl::load("", model, options)) {}

Session::Session(const std::function<graph::Model()>& take, const SessionOptions& options)
    : impl_(Impl::build(take, options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<ValueInfo>& Session::inputs() const noexcept {
  return impl_->model().inputs.values();
}
const std::vector<ValueInfo>& Session::outputs() const noexcept {
  return impl_->model().outputs.values();
}
const std::vector<ValueInfo>& Session::overridable_initializers() const noexcept {
  return impl_->model().overridable.values();
}
const ModelMetadata& Session::metadata() const noexcept { return impl_->model().metadata; }
int Session::threads() const noexcept { return impl_->threads(); }
const WeightCacheReport& Session::weight_cache() const noexcept { return impl_->weight_cache(); }

std::vector<Tensor> Session::run(const NamedTensors& feeds,
                                 const std::vector<std::string>& output_names,
                                 const NamedTensors& buffers, const RunOptions& options) const {
  return impl_->run(feeds, output_names, buffers, options);
}

void Session::run_into(std::span<const Tensor* const> inputs,
                       std::span<const Tensor* const> outputs, const RunOptions& options) const {
  impl_->run_into(inputs, outputs, options);
}

std::vector<NodeReport> Session::describe(const std::map<std::string, Shape>& input_shapes,
                                          const RunOptions& options) const {
  return impl_->describe(input_shapes, options);
}

std::vector<NodeReport> Session::profile(const NamedTensors& feeds, int runs,
                                         const RunOptions& options) const {
  return impl_->profile(feeds, runs, options);
}

}  // namespace lowbit
