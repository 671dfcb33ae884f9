#include "lowbit/session.h"

#include <algorithm>
#include <atomic>
#include <random>

#include "api/executors.h"
#include "api/loaded_model.h"
#include "base/cgroup.h"
#include "base/entry_point.h"
#include "base/float_mode.h"
#include "base/memory_account.h"
#include "base/thread_pool.h"
#include "import/formats.h"
#include "kernels/dispatch.h"

namespace lowbit {
namespace {

enum class Phase : uint8_t { loading, running };

// Every entry point: the default floating-point mode, and errors that name the model's file.
template <typename Body>
auto guarded(const std::string& file, Phase phase, const Body& body) {
  const DefaultFloatMode mode;
  const char* separator = file.empty() ? "" : ": ";
  try {
    return body();
  } catch (const std::exception&) {
    const Error error = caught_error();
    // While loading, the model is where every argument of an operator comes from.
    const bool blames_model =
        phase == Phase::loading && error.code() == ErrorCode::invalid_argument;
    fail(blames_model ? ErrorCode::invalid_model : error.code(), file, separator, error.what());
  }
}

// The account is closed on return, so that the results are no longer the session's concern.
template <typename Body>
auto on_own_account(const std::shared_ptr<MemoryAccount>& session, const Body& body) {
  const auto account = std::make_shared<MemoryAccount>(session);
  const auto close = [](MemoryAccount* open) { open->close(); };
  const std::unique_ptr<MemoryAccount, decltype(close)> closes(account.get(), close);
  const ChargeTo call(account);
  return body();
}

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

std::shared_ptr<Executor> executor_for(const SessionOptions& options) {
  if (!options.executor) return std::make_shared<SharedExecutor>(options.threads);
  api::check_executor(*options.executor);
  require(options.threads == 0 || options.threads == options.executor->threads(),
          "the thread count is ", options.threads, ", but the executor has ",
          options.executor->threads(), "; leave it at 0");
  return options.executor;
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
    kernels::active();  // A bad LOWBIT_ISA is no fault of the model or of any node.
    auto threads = guarded("", Phase::running, [&] { return executor_for(options); });
    return guarded(file, Phase::loading, [&] {
      const size_t limit = options.memory_limit > 0 ? options.memory_limit : usable_memory();
      const ChargeTo session(std::make_shared<MemoryAccount>(limit));
      const ReadOptions reading = {options.signature, options.bytes_owner};
      auto model = api::LoadedModel::load([&] { return read_model(from, reading); }, *threads);
      return std::make_unique<Impl>(file, std::move(model), std::move(threads), seed_for(options));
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

  std::vector<Tensor> run(const NamedTensors& feeds, const std::vector<std::string>& names,
                          const NamedTensors& buffers, const RunOptions& options) {
    const api::Signature& outputs = model_->outputs;
    const uint64_t number = runs_.fetch_add(1, std::memory_order_relaxed);
    return as_call(feeds, [&](api::LoadedModel& model) {
      outputs.check_buffers(buffers, feeds);
      const auto execution = model.start(feeds, wanted_outputs(outputs, names, buffers));
      execution->seed(seed_, number);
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
      return results;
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
      // Every run draws the same numbers, and so makes the same calls.
      const auto run_once = [&](std::vector<double>* seconds) {
        execution->seed(seed_, 0);
        execution->run(options, seconds);
      };
      run_once(nullptr);  // Plans, and touches the arena.
      std::vector<NodeReport> reports = execution->report();
      std::vector<double> seconds;
      for (int run = 0; run < runs; ++run) run_once(&seconds);
      std::vector<double> times(static_cast<size_t>(runs));
      for (size_t call = 0; call < reports.size(); ++call) {
        for (size_t run = 0; run < times.size(); ++run) {
          times[run] = seconds.at(run * reports.size() + call);
        }
        std::nth_element(times.begin(), times.begin() + runs / 2, times.end());
        reports[call].seconds = times[times.size() / 2];
      }
      return reports;
    });
  }

 private:
  // What earlier calls left for reuse must not be why this one runs out of memory.
  template <typename Body>
  std::invoke_result_t<Body, api::LoadedModel&> as_call(const NamedTensors& feeds,
                                                        const Body& body) {
    return guarded(file_, Phase::running, [&] {
      const std::shared_ptr<api::LoadedModel> variant = variant_for(feeds);
      api::LoadedModel& model = variant ? *variant : *model_;
      const auto call = [&] { return body(model); };
      const SharedExecutor::Caller caller(shared_);
      const bool has_leftovers = model.executions.has_idle() || model_->executions.has_idle();
      try {
        return on_own_account(memory_, call);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::limit_exceeded || !has_leftovers) throw;
      }
      model.executions.drop_idle();
      model_->executions.drop_idle();
      return on_own_account(memory_, call);
    });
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
  uint64_t seed_;
  std::atomic<uint64_t> runs_ = 0;
};

Session::Session(const std::filesystem::path& path, const SessionOptions& options)
    : impl_(Impl::load(path.string(), path, options)) {}

Session::Session(std::span<const std::byte> model, const SessionOptions& options)
    : impl_(Impl::load("", model, options)) {}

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

std::vector<Tensor> Session::run(const NamedTensors& feeds,
                                 const std::vector<std::string>& output_names,
                                 const NamedTensors& buffers, const RunOptions& options) const {
  return impl_->run(feeds, output_names, buffers, options);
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
