#include "api/loaded_model.h"

#include <algorithm>
#include <utility>

#include "base/page_recycler.h"
#include "ops/weight_buffer.h"
#include "passes/passes.h"

namespace lowbit::api {

std::shared_ptr<LoadedModel> LoadedModel::load(const std::function<graph::Model()>& read,
                                               Executor& executor) {
  PageRecycler pages;
  const ops::WeightStore weights;
  graph::Model model = read();
  graph::infer_output_names(model);
  passes::optimize(model.graph);
  graph::infer_output_sizes(model);
  return std::make_shared<LoadedModel>(std::move(model), executor);
}

LoadedModel::LoadedModel(graph::Model model, Executor& executor)
    : inputs("input", std::move(model.inputs)),
      outputs("output", std::move(model.outputs)),
      overridable("initializer", std::move(model.overridable)),
      metadata(std::move(model.metadata)),
      with_inputs(std::move(model.with_inputs)),
      variables(std::move(model.variables), inputs.values().size(), outputs.values().size()),
      program(std::move(model.graph)),
      executions(program, executor) {}

runtime::ExecutionPool::Lease LoadedModel::start(const NamedTensors& feeds,
                                                 std::vector<bool> wanted) {
  inputs.check(feeds);
  runtime::ExecutionPool::Lease execution = executions.lease();
  if (!wanted.empty()) wanted.resize(wanted.size() + variables.size(), true);
  execution->select(std::move(wanted));
  variables.feed(*execution);
  for (size_t i = 0; i < inputs.values().size(); ++i) {
    const ValueInfo& input = inputs.values()[i];
    if (const auto feed = feeds.find(input.name); feed != feeds.end()) {
      execution->feed(i, feed->second);
    } else {
      execution->feed(i, Tensor::none(input.type));
    }
  }
  return execution;
}

runtime::ExecutionPool::Lease LoadedModel::start_in_order(TensorList feeds) {
  runtime::ExecutionPool::Lease execution = executions.lease();
  execution->select({});
  variables.feed(*execution);
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (feeds[i] != nullptr) {
      execution->feed(i, *feeds[i]);
    } else {
      execution->feed(i, Tensor::none(inputs.values()[i].type));
    }
  }
  return execution;
}

// Its own account gives back what loading charged for good.
struct Variants::Variant {
  Variant(std::set<std::string> fed, const std::shared_ptr<MemoryAccount>& session)
      : names(std::move(fed)), account(std::make_shared<MemoryAccount>(session)) {}
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;
  ~Variant() {
    model.reset();
    account->close();
  }

  std::set<std::string> names;
  std::shared_ptr<MemoryAccount> account;
  std::shared_ptr<LoadedModel> model;
};

std::shared_ptr<LoadedModel> Variants::with_inputs(const std::set<std::string>& names) {
  constexpr size_t kMostKept = 4;
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(latest_, [&](const auto& variant) { return variant->names == names; });
  if (found != latest_.end()) {
    latest_.splice(latest_.begin(), latest_, found);
  } else {
    if (latest_.size() == kMostKept) latest_.pop_back();
    const auto variant = std::make_shared<Variant>(names, account_);
    const ChargeTo charged(variant->account);
    variant->model = with_context("loading the model again, to feed its initializers", [&] {
      return LoadedModel::load([&] { return original_.with_inputs(names); }, executor_);
    });
    latest_.push_front(variant);
  }
  return {latest_.front(), latest_.front()->model.get()};
}

}  // namespace lowbit::api
