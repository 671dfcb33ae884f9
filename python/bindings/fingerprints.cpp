// Digests of weights in memory, by which lowbit.torch notices that they have changed.
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/digest.h"
#include "module.h"
#include "operands.h"

namespace lowbit::python {
namespace {

struct Extent {
  const std::byte* start;
  uint64_t size;
};

// The caller vouches for the memory.
nb::bytes fingerprints(const nb::bytes& packed, ThreadPool* pool) {
  std::vector<uint64_t> results(packed.size() / sizeof(Extent));
  const char* extents = packed.c_str();
  without_gil([&] {
    for (size_t i = 0; i < results.size(); ++i) {
      Extent extent{};
      std::memcpy(&extent, extents + i * sizeof extent, sizeof extent);
      results[i] = digest_in_pieces({extent.start, extent.size}, executor_of(pool)).low;
    }
  });
  return nb::bytes(results.data(), results.size() * sizeof(uint64_t));
}

}  // namespace

void bind_fingerprints(nb::module_& module) {
  module.def("fingerprints", fingerprints, nb::arg("extents"), nb::arg("pool").none());
}

}  // namespace lowbit::python
