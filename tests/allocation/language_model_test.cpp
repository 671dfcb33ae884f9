#include "lowbit/language_model.h"

#include <gtest/gtest.h>

#include "allocation/failing_allocator.h"
#include "lowbit/error.h"
#include "support/gguf_writer.h"
#include "support/temporary_folder.h"

namespace lowbit::test {
namespace {

std::vector<float> floats_of(const Tensor& logits) {
  return {logits.data<float>(), logits.data<float>() + logits.size()};
}

TEST(FailedFeed, LeavesTheContextAsItWas) {
  const TemporaryFolder folder;
  folder.write("tiny.gguf", tiny_language_model());
  const LanguageModel model(folder.path() / "tiny.gguf", {.threads = 1});
  const std::vector<Token> start(127, 3);
  const std::vector<Token> more = {1, 2};
  Context original(model);
  original.feed(start);
  const std::vector<float> expected = floats_of(original.copy().feed(more));
  int64_t spared = 0;
  for (bool has_failed = true; has_failed; ++spared) {
    Context context = original.copy();
    try {
      const FailingAllocations failing(spared, 1);
      context.feed(more);
      has_failed = false;
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::limit_exceeded) << error.what();
      ASSERT_EQ(context.tokens(), start) << "at allocation " << spared;
      ASSERT_EQ(floats_of(context.feed(more)), expected) << "at allocation " << spared;
    }
  }
  EXPECT_GT(spared, 10);
}

}  // namespace
}  // namespace lowbit::test
