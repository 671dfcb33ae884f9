#include "backends.h"

#include "kernels/dispatch.h"

namespace lowbit::bench {

bool add_case(const std::string& name, const Case& body) {
  for (const kernels::Table* table : kernels::available()) {
    benchmark::RegisterBenchmark((name + "/" + table->isa).c_str(), [body, table](
                                                                        benchmark::State& state) {
      body(state, *table);
    })->Unit(benchmark::kMicrosecond);
  }
  return true;
}

void report_operations(benchmark::State& state, double operations) {
  state.counters["OP"] = {operations, benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace lowbit::bench

BENCHMARK_MAIN();
