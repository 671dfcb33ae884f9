#include "api/c/support.h"
#include "support/gguf_writer.h"
#include "support/model_writer.h"
#include "support/temporary_folder.h"

namespace lowbit::test::c {
namespace {

TEST(CWeightCache, ASessionTellsWhatItDid) {
  const TemporaryFolder folder;
  const auto outcome_in = [&](const char* cache) {
    const lowbit_session_options options = {.struct_size = sizeof options, .weight_cache = cache};
    const Owned<lowbit_session> session = load(staged_model(), &options);
    const auto info = get<lowbit_weight_cache_info>(lowbit_session_get_weight_cache, session.get());
    return std::tuple(info.outcome, std::filesystem::exists(info.file), *info.problem != '\0');
  };
  const std::string cache = folder.path() / "cache";
  EXPECT_EQ(outcome_in(nullptr), std::tuple(LOWBIT_WEIGHT_CACHE_OFF, false, false));
  EXPECT_EQ(outcome_in(cache.c_str()), std::tuple(LOWBIT_WEIGHT_CACHE_WRITTEN, true, false));
  EXPECT_EQ(outcome_in(cache.c_str()), std::tuple(LOWBIT_WEIGHT_CACHE_FOUND, true, false));
  folder.write("file", "");
  EXPECT_EQ(outcome_in((folder.path() / "file").c_str()),
            std::tuple(LOWBIT_WEIGHT_CACHE_UNUSED, false, true));
}

TEST(CWeightCache, ALanguageModelInEveryBlockFormatGivesTheSameLogits) {
  const TemporaryFolder folder;
  folder.write("tiny.gguf", tiny_language_model());
  const auto logits_with = [&](const char* cache, int32_t expected) {
    const lowbit_language_model_options options = {.struct_size = sizeof options,
                                                   .weight_cache = cache};
    const auto model = make<lowbit_language_model>(lowbit_language_model_load,
                                                   (folder.path() / "tiny.gguf").c_str(), &options);
    EXPECT_EQ(
        get<lowbit_weight_cache_info>(lowbit_language_model_get_weight_cache, model.get()).outcome,
        expected);
    const std::vector<lowbit_token> tokens = {1, 5, 3};
    const auto context = make<lowbit_context>(lowbit_context_create, model.get());
    lowbit_feed feed = {context.get(), tokens.data(), tokens.size()};
    ok(lowbit_context_feed(&feed, 1, 0, nullptr));
    return elements<float>(Owned<lowbit_tensor>(feed.logits).get());
  };
  const std::vector<float> expected = logits_with(nullptr, LOWBIT_WEIGHT_CACHE_OFF);
  EXPECT_EQ(logits_with(folder.path().c_str(), LOWBIT_WEIGHT_CACHE_WRITTEN), expected);
  EXPECT_EQ(logits_with(folder.path().c_str(), LOWBIT_WEIGHT_CACHE_FOUND), expected);
}

}  // namespace
}  // namespace lowbit::test::c
