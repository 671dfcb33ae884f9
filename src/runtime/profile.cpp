#include "runtime/profile.h"

#include <algorithm>

namespace lowbit::runtime {

std::vector<NodeReport> profile(Execution& execution, int runs, uint64_t seed,
                                const RunOptions& options) {
  // Every run draws the same numbers, and so makes the same calls.
  const auto run_once = [&](std::vector<double>* seconds) {
    execution.seed(seed, 0);
    execution.run(options, seconds);
  };
  run_once(nullptr);  // Plans, and touches the arena.
  std::vector<NodeReport> reports = execution.report();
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
}

}  // namespace lowbit::runtime
