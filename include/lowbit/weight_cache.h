#pragma once

#include <filesystem>
#include <string>

namespace lowbit {

/// What a load did with the folder that its options name as `weight_cache`.
struct WeightCacheReport {
  enum class Outcome {
    off,      ///< No folder was given.
    found,    ///< The packed weights were there, and are mapped.
    written,  ///< They were missing, stale or damaged. They are there now, and are mapped.
    unused,   ///< The folder could not serve, so the model has weights of its own.
  };

  Outcome outcome = Outcome::off;
  std::filesystem::path file = {};  ///< The one that is mapped.
  std::string problem = {};         ///< Why the folder is unused.
};

}  // namespace lowbit
