#include "lowbit/cpu.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "module.h"

namespace lowbit::python {

void bind_cpu(nb::module_& module) {
  module.def("version", &version);
  module.def("cpu_info", [] {
    const CpuInfo info = cpu_info();
    return nb::make_tuple(to_str(info.name), info.isa, info.available, info.default_threads);
  });
}

}  // namespace lowbit::python
