#include "kernels/dispatch.h"

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

#include "lowbit/cpu.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

std::string chosen(std::string_view cap, const CpuFeatures& cpu) {
  return kernels::best_up_to(cap, cpu).isa;
}

TEST(Dispatch, ACapChoosesItsBackEnd) {
  const std::vector<const kernels::Table*> tables = kernels::available();
  EXPECT_STREQ(tables.front()->isa, "scalar");
  for (const kernels::Table* table : tables) {
    EXPECT_EQ(chosen(table->isa, cpu_features()), table->isa);
  }
  EXPECT_EQ(chosen("", cpu_features()), tables.back()->isa);
}

#if defined(__x86_64__)

TEST(Dispatch, ACapThatTheCpuLacksFallsToWhatItExtends) {
  const CpuFeatures narrow = {.avx2 = true, .avx_vnni = true};
  EXPECT_EQ(chosen("", narrow), "avxvnni");
  EXPECT_EQ(chosen("avx512vnni", narrow), "avx2");
  const CpuFeatures wide = {.avx2 = true, .avx512 = true};
  EXPECT_EQ(chosen("", wide), "avx512");
  EXPECT_EQ(chosen("avx512vnni", wide), "avx512");
  EXPECT_EQ(chosen("avxvnni", wide), "avx2");
  EXPECT_EQ(chosen("avx512vnni", {}), "scalar");
  expect_error([] { chosen("neon", {}); },
               "\"neon\", but the valid names are scalar, avx2, avxvnni, avx512, avx512vnni");
}

TEST(Dispatch, SeesTheFeaturesThatTheCompilerSees) {
  std::vector<std::string> expected = {"scalar"};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    expected.emplace_back("avx2");
  if (__builtin_cpu_supports("avxvnni")) expected.emplace_back("avxvnni");
  if (__builtin_cpu_supports("avx512bw")) expected.emplace_back("avx512");
  if (__builtin_cpu_supports("avx512vnni")) expected.emplace_back("avx512vnni");
  EXPECT_EQ(cpu_info().available, expected);
}

TEST(Dispatch, ABackEndSharesOnlyTheFamiliesWithoutADotProduct) {
  const CpuFeatures all = {.avx2 = true, .avx_vnni = true};
  const kernels::Table& plain = kernels::best_up_to("avx2", all);
  const kernels::Table& vnni = kernels::best_up_to("avxvnni", all);
  EXPECT_EQ(&vnni.softmax, &plain.softmax);
  EXPECT_NE(&vnni.gemm, &plain.gemm);
  EXPECT_NE(&vnni.grouped, &plain.grouped);
  EXPECT_NE(&vnni.interleaved_depthwise, &plain.interleaved_depthwise);
  EXPECT_NE(&vnni.block_product, &plain.block_product);
}

#else

TEST(Dispatch, ACapThatTheCpuLacksFallsToWhatItExtends) {
  EXPECT_EQ(chosen("", {.neon_dot = true, .neon_i8mm = true}), "neoni8mm");
  EXPECT_EQ(chosen("neoni8mm", {.neon_dot = true}), "neondot");
  EXPECT_EQ(chosen("neoni8mm", {}), "neon");
  expect_error([] { chosen("avx2", {}); },
               "\"avx2\", but the valid names are scalar, neon, neondot, neoni8mm");
}

#endif

[[noreturn]] void report_back_end(const char* cap) {
  setenv("LOWBIT_ISA", cap, 1);
  try {
    std::fprintf(stderr, "using %s.", cpu_info().isa.c_str());
  } catch (const Error& error) {
    std::fputs(error.what(), stderr);
  }
  std::_Exit(0);
}

// The variable is read once, so each value needs a new process.
TEST(Dispatch, TheEnvironmentCapsTheBackEnd) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const kernels::Table* table : kernels::available()) {
    EXPECT_EXIT(report_back_end(table->isa), testing::ExitedWithCode(0),
                text("using ", table->isa, "\\."));
  }
  EXPECT_EXIT(report_back_end("fast"), testing::ExitedWithCode(0), "LOWBIT_ISA is \"fast\"");
}

}  // namespace
}  // namespace lowbit::test
