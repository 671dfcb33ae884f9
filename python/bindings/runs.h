// What the bindings of sessions and of language models share.
#pragma once

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <chrono>
#include <optional>

#include "lowbit/session.h"
#include "module.h"

namespace lowbit::python {

template <typename Item, typename Convert>
nb::list to_list(const std::vector<Item>& items, const Convert& convert) {
  nb::list list;
  for (const Item& item : items) list.append(convert(item));
  return list;
}

inline nb::tuple from_node(const NodeReport& node) {
  return nb::make_tuple(to_str(node.name), to_str(node.op), node.precision, node.kernel,
                        nb::tuple(nb::cast(node.output_shape)), node.operations, node.seconds);
}

struct RunSettings {
  std::atomic<bool> terminate = false;
  std::optional<uint64_t> seed;
};

// Python's signal handlers run only when its main thread lets them. Taking the GIL for that can
// take milliseconds, so it is done rarely.
inline RunOptions stopped_by(const RunSettings* settings, bool handles_signals) {
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{200};
  return {[settings, handles_signals, due = Clock::now() + kInterval]() mutable {
    if (handles_signals && Clock::now() >= due) {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      due = Clock::now() + kInterval;
    }
    return settings != nullptr && settings->terminate;
  }};
}

}  // namespace lowbit::python
