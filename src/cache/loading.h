// Loading a model through a folder of packed weights. Whatever goes wrong with the folder, the
// model loads as it would without one.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lowbit/executor.h"
#include "lowbit/weight_cache.h"

namespace lowbit::cache {

/// All but the model's own bytes and the build that its packed weights depend on.
struct Dependencies {
  std::string settings;
  /// An empty path stands for a file that the model names but cannot have.
  std::vector<std::filesystem::path> files = {};
};

struct Request {
  std::filesystem::path folder;  ///< Empty for none.
  uint64_t limit;                ///< 0 for the default.
  std::variant<std::filesystem::path, std::span<const std::byte>> model;
  std::function<Dependencies()> dependencies;
  Executor& executor;
};

struct Loaded {
  std::shared_ptr<void> model;
  WeightCacheReport report = {};
};

/// `load_model` may be called several times, but the model of one call is freed before the next.
Loaded load(const Request& request, const std::function<std::shared_ptr<void>()>& load_model);

}  // namespace lowbit::cache
