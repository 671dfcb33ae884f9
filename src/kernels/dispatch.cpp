#include "kernels/dispatch.h"

#include <cstdlib>
#include <string>

#include "base/cpu_features.h"
#include "base/error.h"
#include "lowbit/cpu.h"

namespace lowbit::kernels {

namespace scalar {
extern const Table table;
}
namespace avx2 {
extern const Table table;
}
namespace avx512vnni {
extern const Table table;
}

namespace {

struct Backend {
  const Table* table;
  bool runs_here;
};

std::vector<Backend> backends() {
  std::vector<Backend> all = {{&scalar::table, true}};
#if defined(__x86_64__)
  all.push_back({&avx2::table, cpu_features().avx2});
  all.push_back({&avx512vnni::table, cpu_features().avx512_vnni});
#endif
  return all;
}

}  // namespace

std::vector<const Table*> available() {
  std::vector<const Table*> tables;
  for (const Backend& backend : backends()) {
    if (backend.runs_here) tables.push_back(backend.table);
  }
  return tables;
}

const Table& best_up_to(std::string_view cap) {
  const Table* best = &scalar::table;
  std::string names;
  for (const Backend& backend : backends()) {
    if (backend.runs_here) best = backend.table;
    if (cap == backend.table->isa) return *best;
    names += text(names.empty() ? "" : ", ", backend.table->isa);
  }
  require(cap.empty(), "LOWBIT_ISA is \"", cap, "\", but the valid names are ", names);
  return *best;
}

const Table& active() {
  static const Table* const table = [] {
    const char* cap = std::getenv("LOWBIT_ISA");
    return &best_up_to(cap != nullptr ? cap : "");
  }();
  return *table;
}

}  // namespace lowbit::kernels

namespace lowbit {

CpuInfo cpu_info() {
  CpuInfo info{cpu_name(), kernels::active().isa, {}, usable_cpu_count()};
  for (const kernels::Table* table : kernels::available()) info.available.emplace_back(table->isa);
  return info;
}

const char* version() noexcept { return LOWBIT_VERSION; }

}  // namespace lowbit
