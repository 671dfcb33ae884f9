// The cache of packed weights, as sessions and language models show it to C.
#pragma once

#include "api/c/arguments.h"
#include "lowbit/weight_cache.h"

namespace lowbit::capi {

inline std::filesystem::path folder_from(const char* name) { return name != nullptr ? name : ""; }

inline void write_report(const WeightCacheReport& report, lowbit_weight_cache_info* info) {
  using Outcome = WeightCacheReport::Outcome;
  constexpr Choice<Outcome> kOutcomes[] = {
      {LOWBIT_WEIGHT_CACHE_OFF, Outcome::off},
      {LOWBIT_WEIGHT_CACHE_FOUND, Outcome::found},
      {LOWBIT_WEIGHT_CACHE_WRITTEN, Outcome::written},
      {LOWBIT_WEIGHT_CACHE_UNUSED, Outcome::unused},
  };
  write_struct({.outcome = number_of(kOutcomes, report.outcome),
                .file = report.file.c_str(),
                .problem = report.problem.c_str()},
               info, "info");
}

}  // namespace lowbit::capi
