#include "kernels/dispatch.h"

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

#include "lowbit/cpu.h"
#include "support/harness.h"

namespace lowbit::test {
namespace {

TEST(Dispatch, ACapChoosesItsBackEndOrTheBestBelow) {
  const std::vector<const kernels::Table*> tables = kernels::available();
  EXPECT_STREQ(tables.front()->isa, "scalar");
  for (const kernels::Table* table : tables) EXPECT_EQ(&kernels::best_up_to(table->isa), table);
  EXPECT_EQ(&kernels::best_up_to(""), tables.back());
  expect_error([] { kernels::best_up_to("sse9"); }, "\"sse9\", but the valid names are scalar");
}

#if defined(__x86_64__)
TEST(Dispatch, SeesTheFeaturesThatTheCompilerSees) {
  std::vector<std::string> expected = {"scalar"};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    expected.emplace_back("avx2");
  if (__builtin_cpu_supports("avx512vnni")) expected.emplace_back("avx512vnni");
  EXPECT_EQ(cpu_info().available, expected);
  EXPECT_EQ(kernels::best_up_to("avx512vnni").isa, expected.back());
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
