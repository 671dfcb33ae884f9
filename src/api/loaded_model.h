// A model that is ready to run, and the variants of it that take some initializers as inputs.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "api/signature.h"
#include "api/variables.h"
#include "base/memory_account.h"
#include "graph/model.h"
#include "runtime/execution_pool.h"

namespace lowbit::api {

struct LoadedModel {
  /// Reads, optimises and prepares a model, on this thread's memory account.
  static std::shared_ptr<LoadedModel> load(const std::function<graph::Model()>& read,
                                           Executor& executor);

  LoadedModel(graph::Model model, Executor& executor);

  /// An execution that is fed, and runs the outputs that `wanted` marks, or all if it is empty.
  runtime::ExecutionPool::Lease start(const NamedTensors& feeds, std::vector<bool> wanted = {});
  /// The same for all outputs, and for feeds that are checked and in order.
  runtime::ExecutionPool::Lease start_in_order(TensorList feeds);

  Signature inputs;
  Signature outputs;
  Signature overridable;
  ModelMetadata metadata;
  decltype(graph::Model::with_inputs) with_inputs;
  Variables variables;
  runtime::Program program;
  runtime::ExecutionPool executions;
};

/// Folding and fusion leave nothing of an initializer that could be replaced. So each set of
/// initializers that runs feed gets a model of its own, and the latest few are kept.
class Variants {
 public:
  /// They are charged to `account`.
  Variants(const LoadedModel& original, std::shared_ptr<MemoryAccount> account, Executor& executor)
      : original_(original), account_(std::move(account)), executor_(executor) {}

  std::shared_ptr<LoadedModel> with_inputs(const std::set<std::string>& names);

 private:
  struct Variant;

  const LoadedModel& original_;
  std::shared_ptr<MemoryAccount> account_;
  Executor& executor_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Variant>> latest_;
};

}  // namespace lowbit::api
