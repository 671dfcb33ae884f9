// Timing a kernel on every back end that this CPU can run:
//
//   void copy(benchmark::State& state, const kernels::Table& table) {
//     for (auto _ : state) table.copy.run(...);
//   }
//   const bool registered = add_case("copy/4096", copy);
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <string>

#include "kernels/table.h"

namespace lowbit::bench {

using Case = std::function<void(benchmark::State&, const kernels::Table&)>;

/// Registers `body` as "name/isa" for each back end. Returns true, to initialise a global with.
bool add_case(const std::string& name, const Case& body);

/// Shows the rate of a case that does `operations` arithmetic operations an iteration.
void report_operations(benchmark::State& state, double operations);

}  // namespace lowbit::bench
