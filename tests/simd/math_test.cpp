#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernels/dispatch.h"
#include "simd/probes.h"
#include "support/reference.h"

namespace lowbit::test {
namespace {

constexpr double kExpUlps = 0.91;

/// Over every `step`-th float.
double worst_exp_error(const Probes& probes, uint64_t step) {
  std::array<float, 1024> inputs{};
  std::array<float, 1024> outputs{};
  double worst = 0;
  for (uint64_t bits = 0; bits <= UINT32_MAX;) {
    for (float& input : inputs) {
      input = std::bit_cast<float>(static_cast<uint32_t>(bits));
      bits += step;
    }
    probes.exp(inputs.data(), outputs.data(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      worst = std::max(worst, ulp_error(outputs[i], std::exp(double{inputs[i]})));
    }
  }
  return worst;
}

TEST(Exp, StaysWithinItsStatedError) {
  for (const kernels::Table* table : kernels::available()) {
    EXPECT_LE(worst_exp_error(probes_of(table->isa), 4099), kExpUlps) << table->isa;
  }
}

// Slow, so only `make check-all` runs it.
TEST(Exp, DISABLED_StaysWithinItsStatedErrorOnEveryFloat) {
  EXPECT_LE(worst_exp_error(probes_of(kernels::active().isa), 1), kExpUlps);
}

TEST(Exp, IsExactAtItsLimits) {
  const std::array<float, 16> inputs = {-INFINITY, -104, -103.9F, INFINITY, 88.73F, -0.0F, 1e-30F};
  for (const kernels::Table* table : kernels::available()) {
    std::array<float, 16> outputs{};
    probes_of(table->isa).exp(inputs.data(), outputs.data(), inputs.size());
    EXPECT_EQ(std::vector(outputs.begin(), outputs.begin() + 8),
              (std::vector<float>{0, 0, 0x1p-149F, INFINITY, INFINITY, 1, 1, 1}));
  }
}

}  // namespace
}  // namespace lowbit::test
