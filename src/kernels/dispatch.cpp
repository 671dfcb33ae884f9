#include "kernels/dispatch.h"

#include <cstdlib>
#include <string>

#include "base/cpu_count.h"
#include "base/cpu_features.h"
#include "base/error.h"
#include "kernels/backends.h"
#include "lowbit/cpu.h"

namespace lowbit::kernels {

std::vector<const Table*> available() {
  std::vector<const Table*> tables;
  for (const Backend& backend : backends(cpu_features())) {
    if (backend.runs_here) tables.push_back(backend.table);
  }
  return tables;
}

const Table& best_up_to(std::string_view cap, const CpuFeatures& cpu) {
  const std::vector<Backend> all = backends(cpu);
  std::string_view wanted = cap;
  // A back end comes after the one that it extends.
  for (size_t index = all.size(); index-- > 0;) {
    const Backend& backend = all[index];
    if (!cap.empty() && wanted != backend.table->isa) continue;
    if (backend.runs_here) return *backend.table;
    wanted = backend.extends->isa;
  }
  std::string names;
  for (const Backend& backend : all) names += text(names.empty() ? "" : ", ", backend.table->isa);
  fail(ErrorCode::invalid_argument, "LOWBIT_ISA is \"", cap, "\", but the valid names are ", names);
}

const Table& active() {
  static const Table* const table = [] {
    const char* cap = std::getenv("LOWBIT_ISA");
    return &best_up_to(cap != nullptr ? cap : "", cpu_features());
  }();
  return *table;
}

}  // namespace lowbit::kernels

namespace lowbit {

CpuInfo cpu_info() {
  CpuInfo info{cpu_name(), kernels::active().isa, {}, usable_core_count()};
  for (const kernels::Table* table : kernels::available()) info.available.emplace_back(table->isa);
  return info;
}

const char* version() noexcept { return LOWBIT_VERSION; }

}  // namespace lowbit
