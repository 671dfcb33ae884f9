#include "lowbit/language_model.h"

#include <algorithm>

#include "api/c/handles.h"
#include "api/c/status.h"
#include "api/c/weight_cache.h"

using namespace lowbit;
using namespace lowbit::capi;

struct lowbit_language_model {
  LanguageModel model;
};

struct lowbit_context {
  Context context;
};

struct lowbit_generator {
  Generator generator;
  std::vector<Token> latest = {};
};

namespace {

void check_reserved(int32_t reserved) {
  if (reserved != 0) {
    fail(ErrorCode::unsupported, "options->reserved is set, which this release does not know");
  }
}

Sampling sampling_from(const lowbit_sampling* sampling) {
  const lowbit_sampling given = read_struct(sampling, "sampling");
  return {.repetition_penalty = given.repetition_penalty == 0 ? 1 : given.repetition_penalty,
          .repetition_window = given.repetition_window,
          .temperature = given.temperature,
          .top_k = given.top_k,
          .top_p = given.top_p == 0 ? 1 : given.top_p,
          .min_p = given.min_p,
          .seed = given.seed};
}

constexpr Choice<Generator::Ending> kEndings[] = {
    {LOWBIT_NOT_ENDED, Generator::Ending::none},
    {LOWBIT_ENDED_BY_STOP_TOKEN, Generator::Ending::stop_token},
    {LOWBIT_ENDED_BY_MAX_TOKENS, Generator::Ending::max_tokens},
    {LOWBIT_ENDED_BY_FULL_CONTEXT, Generator::Ending::context_full},
};

}  // namespace

lowbit_status lowbit_language_model_load(const char* path,
                                         const lowbit_language_model_options* options,
                                         lowbit_language_model** model) {
  return create(__func__, model, [&] {
    require(path != nullptr, "path is null");
    const lowbit_language_model_options given = read_struct(options, "options");
    check_reserved(given.reserved);
    return LanguageModel(
        path, {.threads = thread_count(given.threads),
               .memory_limit = given.memory_limit,
               .executor = given.executor != nullptr ? given.executor->executor : nullptr,
               .context_length = given.context_length,
               .cache_type =
                   given.cache_type == 0 ? DType::f16 : dtype_from(given.cache_type, "cache_type"),
               .weight_cache = folder_from(given.weight_cache),
               .weight_cache_limit = given.weight_cache_limit});
  });
}

void lowbit_language_model_destroy(lowbit_language_model* model) { delete model; }

lowbit_status lowbit_language_model_get_info(const lowbit_language_model* model,
                                             lowbit_language_model_info* info) {
  return guarded(__func__, [&] {
    const LanguageModel& held = non_null(model, "model").model;
    write_struct({.vocabulary_size = held.vocabulary_size(),
                  .context_length = held.context_length(),
                  .cache_bytes_per_token = held.cache_bytes_per_token(),
                  .threads = static_cast<size_t>(held.threads())},
                 info, "info");
  });
}

lowbit_status lowbit_language_model_get_weight_cache(const lowbit_language_model* model,
                                                     lowbit_weight_cache_info* info) {
  return guarded(__func__,
                 [&] { write_report(non_null(model, "model").model.weight_cache(), info); });
}

lowbit_status lowbit_context_create(const lowbit_language_model* model, lowbit_context** context) {
  return create(__func__, context, [&] { return Context(non_null(model, "model").model); });
}

lowbit_status lowbit_context_copy(const lowbit_context* context, lowbit_context** copy) {
  return create(__func__, copy, [&] { return non_null(context, "context").context.copy(); });
}

void lowbit_context_destroy(lowbit_context* context) { delete context; }

lowbit_status lowbit_context_rewind(lowbit_context* context, size_t length) {
  return guarded(__func__, [&] { non_null(context, "context").context.rewind(length); });
}

lowbit_status lowbit_context_get_tokens(const lowbit_context* context, lowbit_token* tokens,
                                        size_t capacity, size_t* length) {
  return guarded(__func__, [&] {
    const std::vector<Token> held = non_null(context, "context").context.tokens();
    const std::span room = span_of(tokens, capacity, "tokens");
    non_null(length, "length") = held.size();
    std::copy_n(held.begin(), std::min(held.size(), room.size()), room.begin());
  });
}

lowbit_status lowbit_context_feed(lowbit_feed* feeds, size_t feed_count, int32_t every,
                                  const lowbit_run_options* options) {
  return guarded(__func__, [&] {
    std::vector<Context::Feed> all;
    // The handles are made first, so that nothing can fail once the contexts have changed.
    std::vector<std::unique_ptr<lowbit_tensor>> handles;
    for (const lowbit_feed& feed : span_of(feeds, feed_count, "feeds")) {
      all.push_back({non_null(feed.context, "context").context,
                     span_of(feed.tokens, feed.token_count, "tokens")});
      handles.push_back(std::make_unique<lowbit_tensor>());
    }
    std::vector<Tensor> logits = Context::feed_together(
        all, every != 0 ? Logits::every : Logits::last, run_options_from(options));
    for (size_t i = 0; i < feed_count; ++i) {
      handles[i]->tensor = std::move(logits[i]);
      feeds[i].logits = handles[i].release();
    }
  });
}

lowbit_status lowbit_sample(const float* logits, size_t logit_count, const lowbit_token* history,
                            size_t history_length, const lowbit_sampling* sampling,
                            lowbit_token* token) {
  return guarded(__func__, [&] {
    non_null(token, "token") =
        sample(span_of(logits, logit_count, "logits"), span_of(history, history_length, "history"),
               sampling_from(sampling));
  });
}

lowbit_status lowbit_generator_create(lowbit_context* context, const lowbit_token* prompt,
                                      size_t prompt_length,
                                      const lowbit_generation_options* options,
                                      lowbit_generator** generator) {
  return create(__func__, generator, [&] {
    const lowbit_generation_options given = read_struct(options, "options");
    check_reserved(given.reserved);
    return Generator(
        non_null(context, "context").context, span_of(prompt, prompt_length, "prompt"),
        {.sampling = sampling_from(given.sampling),
         .max_tokens = given.max_tokens,
         .stop_tokens = vector_of(given.stop_tokens, given.stop_token_count, "stop_tokens"),
         .speculates = given.no_speculation == 0,
         .draft = given.draft != nullptr ? std::optional(given.draft->model) : std::nullopt});
  });
}

lowbit_status lowbit_generator_next(lowbit_generator* generator, const lowbit_run_options* options,
                                    lowbit_generated* generated) {
  return guarded(__func__, [&] {
    auto& [held, latest] = non_null(generator, "generator");
    write_struct({}, generated, "generated");  // A bad struct must not cost a step's tokens.
    latest = held.next(run_options_from(options));
    write_struct({.tokens = latest.data(),
                  .token_count = latest.size(),
                  .ending = number_of(kEndings, held.ending())},
                 generated, "generated");
  });
}

void lowbit_generator_destroy(lowbit_generator* generator) { delete generator; }
