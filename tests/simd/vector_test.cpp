#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <string_view>

#include "simd/probes.h"
#include "support/guarded_buffer.h"
#include "support/harness.h"

#define LOWBIT_BACKEND(isa)         \
  namespace lowbit::kernels::isa {  \
  extern const test::Probes probes; \
  }
#include "kernels/backend_list.inc"
#undef LOWBIT_BACKEND

namespace lowbit::test {

const Probes& probes_of(const char* isa) {
#define LOWBIT_BACKEND(name) \
  if (std::string_view(isa) == #name) return kernels::name::probes;
#include "kernels/backend_list.inc"
#undef LOWBIT_BACKEND
  fail(ErrorCode::unsupported, "no probes were built for ", isa);
}

namespace {

constexpr size_t kWords = 1 << 16;

/// Random bits, ties of both roundings, and the values at which instruction sets tend to differ.
std::vector<uint32_t> awkward_words(Random& random) {
  constexpr float kFloats[] = {0,       -0.0F,    NAN,    -NAN,      INFINITY, -INFINITY,
                               0x1p31F, -0x1p31F, 1e-45F, 0x1p-126F, 65519,    65520};
  constexpr uint32_t kBytes[] = {0xFFFFFFFF, 0x80808080, 0x7F7F7F7F, 0x01FF02FF, 0x80818080};
  std::vector<uint32_t> words(kWords);
  for (uint32_t& word : words) {
    const std::array<uint32_t, 6> choices = {
        static_cast<uint32_t>(random()),
        kBytes[random() % std::size(kBytes)],
        std::bit_cast<uint32_t>(kFloats[random() % std::size(kFloats)]),
        std::bit_cast<uint32_t>(static_cast<float>(random_int(random, -600, 600)) / 2),
        std::bit_cast<uint32_t>(random_float(random, -110, 110)),
        std::bit_cast<uint32_t>(random_float(random, -1, 1)) & 0xFFFFF000};
    word = choices[random() % choices.size()];
  }
  return words;
}

void expect_like_scalar(const std::vector<uint32_t>& a, const std::vector<uint32_t>& b,
                        const std::vector<uint32_t>& c) {
  const Probes& scalar = probes_of("scalar");
  for (size_t index = 0; index < scalar.primitive_count; ++index) {
    const Probe& probe = scalar.primitives[index];
    std::vector<uint32_t> expected(kWords);
    probe.run(a.data(), b.data(), c.data(), expected.data(), kWords);
    const auto is_nan = [&](uint32_t word) {
      return probe.gives_floats && std::isnan(std::bit_cast<float>(word));
    };
    for (const kernels::Table* table : kernels::available()) {
      std::vector<uint32_t> actual(kWords);
      probes_of(table->isa)
          .primitives[index]
          .run(a.data(), b.data(), c.data(), actual.data(), kWords);
      for (size_t i = 0; i < kWords; ++i) {
        if (actual[i] == expected[i] || (is_nan(actual[i]) && is_nan(expected[i]))) continue;
        ADD_FAILURE() << probe.name << " on " << table->isa << std::hex << " gives " << actual[i]
                      << ", not " << expected[i] << ", near " << a[i] << ' ' << b[i] << ' ' << c[i];
        break;
      }
    }
  }
}

TEST(Vector, EveryBackEndAgreesWithTheScalarOne) {
  Random random(1);
  std::vector<uint32_t> a = awkward_words(random);
  const std::vector<uint32_t> b = awkward_words(random);
  const std::vector<uint32_t> c = awkward_words(random);
  expect_like_scalar(a, b, c);
  // Every 16-bit pattern: all halves, and all pairs of bytes.
  for (uint32_t i = 0; i < kWords; ++i) a[i] = (2 * i & 0xFFFF) * 0x10001 + 0x10000;
  expect_like_scalar(a, b, c);
}

TEST(Vector, PartialMovesTouchOnlyTheirBytes) {
  for (const kernels::Table* table : kernels::available()) {
    const Probes& probes = probes_of(table->isa);
    for (size_t count = 0; count <= probes.vector_bytes; ++count) {
      for (const Guard guard : {Guard::before, Guard::after}) {
        SCOPED_TRACE(text(count, " bytes on ", table->isa));
        const GuardedBuffer from(count, guard);
        const GuardedBuffer to(count, guard);
        std::vector<std::byte> expected(probes.vector_bytes);
        for (size_t i = 0; i < count; ++i) expected[i] = from.data()[i] = std::byte(200 - i);
        std::vector<std::byte> loaded(probes.vector_bytes, std::byte{1});
        probes.copy_partly(from.data(), to.data(), count, loaded.data());
        EXPECT_EQ(loaded, expected);
        EXPECT_EQ(std::memcmp(to.data(), from.data(), count), 0);
      }
    }
  }
}

}  // namespace
}  // namespace lowbit::test
