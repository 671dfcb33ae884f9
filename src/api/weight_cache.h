// What a model's packed weights depend on, for the cache on disk.
#pragma once

#include "base/error.h"
#include "cache/loading.h"
#include "import/formats.h"
#include "kernels/dispatch.h"

namespace lowbit::api {

/// `settings` are the options that change the graph.
inline cache::Dependencies dependencies_of(std::span<const std::byte> /*model*/,
                                           std::string_view settings) {
  return {text(kernels::active().isa, " ", settings)};
}

inline cache::Dependencies dependencies_of(const std::filesystem::path& model,
                                           std::string_view settings) {
  cache::Dependencies dependencies = dependencies_of(std::span<const std::byte>(), settings);
  if (const auto list = format_of(model).other_files) dependencies.files = list(model);
  return dependencies;
}

}  // namespace lowbit::api
