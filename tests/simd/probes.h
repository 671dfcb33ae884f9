// Reaching each back end's vector layer from a test. probes.cpp is compiled once for each.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::test {

/// Applies one primitive to `count` 32-bit words of each input, a multiple of 64, in a way that
/// should give the same words at every vector width.
struct Probe {
  const char* name;
  bool gives_floats;
  void (*run)(const uint32_t* a, const uint32_t* b, const uint32_t* c, uint32_t* output,
              size_t count);
};

struct Probes {
  const Probe* primitives;
  size_t primitive_count;
  size_t vector_bytes;
  /// Copies `count` bytes with a partial load and store, and writes the whole vector to `loaded`.
  void (*copy_partly)(const void* from, void* to, size_t count, void* loaded);
  /// `count` is a multiple of 16.
  void (*exp)(const float* input, float* output, size_t count);
};

/// The probes of a back end that this CPU can run, by its name.
const Probes& probes_of(const char* isa);

}  // namespace lowbit::test
