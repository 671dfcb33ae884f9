// The cache of packed weights, as sessions and language models show it to lowbit/_weight_cache.py.
#pragma once

#include <array>

#include "lowbit/weight_cache.h"
#include "module.h"

namespace lowbit::python {

inline std::filesystem::path to_folder(const nb::bytes& name) {
  return std::string(name.c_str(), name.size());
}

inline nb::tuple from_report(const WeightCacheReport& report) {
  constexpr std::array kOutcomes = {"off", "found", "written", "unused"};
  return nb::make_tuple(kOutcomes[static_cast<size_t>(report.outcome)],
                        nb::bytes(report.file.c_str()), to_str(report.problem));
}

}  // namespace lowbit::python
