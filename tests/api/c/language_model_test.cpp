#include "lowbit/language_model.h"

#include <algorithm>

#include "api/c/support.h"
#include "support/gguf_writer.h"
#include "support/temporary_folder.h"

namespace lowbit::test::c {
namespace {

using Tokens = std::vector<lowbit_token>;

class CLanguageModel : public testing::Test {
 protected:
  CLanguageModel() { folder_.write("tiny.gguf", tiny_language_model()); }

  std::string path() const { return folder_.path() / "tiny.gguf"; }
  Owned<lowbit_language_model> load_model(const lowbit_language_model_options* options) const {
    return make<lowbit_language_model>(lowbit_language_model_load, path().c_str(), options);
  }
  // The context outlives its model's handle.
  Owned<lowbit_context> new_context(const lowbit_language_model_options* options = nullptr) const {
    return make<lowbit_context>(lowbit_context_create, load_model(options).get());
  }

  static std::vector<float> feed(lowbit_context* context, const Tokens& tokens) {
    lowbit_feed one = {context, tokens.data(), tokens.size()};
    ok(lowbit_context_feed(&one, 1, 0, nullptr));
    return elements<float>(Owned<lowbit_tensor>(one.logits).get());
  }

  static Tokens tokens_of(const lowbit_context* context) {
    size_t length = 0;
    ok(lowbit_context_get_tokens(context, nullptr, 0, &length));
    Tokens tokens(length);
    ok(lowbit_context_get_tokens(context, tokens.data(), length, &length));
    return tokens;
  }

  static std::pair<Tokens, lowbit_ending> generate(lowbit_context* context, const Tokens& prompt,
                                                   const lowbit_generation_options& options) {
    const auto generator = make<lowbit_generator>(lowbit_generator_create, context, prompt.data(),
                                                  prompt.size(), &options);
    Tokens text;
    for (;;) {
      const auto step = get<lowbit_generated>(lowbit_generator_next, generator.get(), nullptr);
      text.insert(text.end(), step.tokens, step.tokens + step.token_count);
      if (step.ending != LOWBIT_NOT_ENDED) return {text, step.ending};
    }
  }

 private:
  TemporaryFolder folder_;
};

TEST_F(CLanguageModel, TakesItsOptions) {
  const lowbit_language_model_options options = {
      .struct_size = sizeof options, .threads = 3, .context_length = 9, .cache_type = LOWBIT_S8};
  const auto info =
      get<lowbit_language_model_info>(lowbit_language_model_get_info, load_model(&options).get());
  EXPECT_EQ(info.vocabulary_size, kTinyVocabulary);
  EXPECT_EQ(info.context_length, 9U);
  EXPECT_EQ(info.threads, 3U);
  // Two layers of two heads, each with a key and a value of 16 bytes and a scale.
  EXPECT_EQ(info.cache_bytes_per_token, 2U * 2 * 2 * (16 + 4));
}

TEST_F(CLanguageModel, FeedsSeveralContextsAsTheCppApiDoesOne) {
  const Tokens tokens = {3, 1, 4, 1, 5};
  const Tensor expected = Context(LanguageModel(path())).feed(tokens, Logits::every);
  const auto rows_from = [&](int64_t row) {
    return std::vector(expected[row].data<float>(), expected.data<float>() + expected.size());
  };
  const auto first = new_context();
  feed(first.get(), {3, 1, 9, 9});
  const auto second = make<lowbit_context>(lowbit_context_copy, first.get());
  ok(lowbit_context_rewind(first.get(), 2));
  ok(lowbit_context_rewind(second.get(), 0));
  lowbit_feed feeds[] = {{first.get(), &tokens[2], 3}, {second.get(), tokens.data(), 5}};
  ok(lowbit_context_feed(feeds, 2, 1, nullptr));
  const Owned<lowbit_tensor> logits[] = {Owned<lowbit_tensor>(feeds[0].logits),
                                         Owned<lowbit_tensor>(feeds[1].logits)};
  EXPECT_EQ(shape_of(logits[0].get()), (Sizes{3, kTinyVocabulary}));
  EXPECT_EQ(elements<float>(logits[0].get()), rows_from(2));
  EXPECT_EQ(elements<float>(logits[1].get()), rows_from(0));
  EXPECT_EQ(tokens_of(first.get()), tokens);
}

TEST_F(CLanguageModel, GeneratesWhatSamplingByHandDoes) {
  const lowbit_sampling sampling = {.struct_size = sizeof sampling, .temperature = 0.8, .seed = 7};
  const auto context = new_context();
  Tokens text = {2};
  while (text.size() <= 20) {
    const std::vector<float> logits = feed(context.get(), {text.back()});
    lowbit_token token = 0;
    ok(lowbit_sample(logits.data(), logits.size(), text.data(), text.size(), &sampling, &token));
    text.push_back(token);
  }
  text.erase(text.begin());
  const auto draft = load_model(nullptr);
  lowbit_generation_options options = {
      .struct_size = sizeof options, .sampling = &sampling, .max_tokens = 20, .draft = draft.get()};
  EXPECT_EQ(generate(new_context().get(), {2}, options),
            std::pair(text, lowbit_ending{LOWBIT_ENDED_BY_MAX_TOKENS}));

  const lowbit_language_model_options short_context = {.struct_size = sizeof short_context,
                                                       .context_length = 5};
  EXPECT_EQ(generate(new_context(&short_context).get(), {2}, options),
            std::pair(Tokens(&text[0], &text[5]), lowbit_ending{LOWBIT_ENDED_BY_FULL_CONTEXT}));

  options.stop_tokens = &text[10];
  options.stop_token_count = 1;
  EXPECT_EQ(generate(new_context().get(), {2}, options),
            std::pair(Tokens(text.begin(), std::ranges::find(text, text[10])),
                      lowbit_ending{LOWBIT_ENDED_BY_STOP_TOKEN}));
}

TEST_F(CLanguageModel, AFailedFeedChangesNothing) {
  const auto context = new_context();
  feed(context.get(), {1, 2});
  const Tokens many(kTinyContext - 1, 7);
  const lowbit_token beyond = kTinyVocabulary;
  lowbit_feed feeds[] = {{context.get(), &beyond, 1}, {context.get(), many.data(), many.size()}};
  EXPECT_TRUE(refused(lowbit_context_feed(feeds, 1, 0, nullptr), "token 40 is out of range"));
  EXPECT_TRUE(refused(lowbit_context_feed(feeds + 1, 1, 0, nullptr), "the context is full",
                      LOWBIT_ERROR_LIMIT_EXCEEDED));
  EXPECT_TRUE(refused(lowbit_context_feed(feeds, 2, 0, nullptr), "twice in one call"));
  EXPECT_TRUE(refused(lowbit_context_rewind(context.get(), 3), "cannot keep 3 tokens"));

  int nodes_left = 40;  // In the second step.
  const lowbit_run_options cancel = {
      .struct_size = sizeof cancel,
      .is_cancelled = [](void* left) { return int{--*static_cast<int*>(left) < 0}; },
      .context = &nodes_left};
  --feeds[1].token_count;
  EXPECT_TRUE(
      refused(lowbit_context_feed(feeds + 1, 1, 0, &cancel), "cancelled", LOWBIT_ERROR_CANCELLED));
  EXPECT_EQ(feeds[1].logits, nullptr);
  EXPECT_EQ(feed(context.get(), {3}), feed(new_context().get(), {1, 2, 3}));
}

}  // namespace
}  // namespace lowbit::test::c
