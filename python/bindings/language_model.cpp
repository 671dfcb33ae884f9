// The engine beneath lowbit/_language, which adds text.
#include "lowbit/language_model.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "import/gguf_contents.h"
#include "module.h"
#include "ops/elementwise/cast.h"
#include "runs.h"
#include "weight_cache.h"

namespace lowbit::python {
namespace {

using namespace nb::literals;
using Tokens = std::vector<Token>;

// Python's integers are wider than a token, and one out of range must get the same error.
Tokens to_tokens(const std::vector<int64_t>& numbers) {
  for (const int64_t number : numbers) {
    require(number == static_cast<Token>(number), "token ", number, " is out of range");
  }
  return {numbers.begin(), numbers.end()};
}

nb::object from_entry(const GgufContents::Entry& entry) {
  if (const auto* string = std::get_if<std::string>(&entry)) return to_str(*string);
  if (const auto* strings = std::get_if<std::vector<std::string>>(&entry)) {
    return to_list(*strings, to_str);
  }
  const auto& numbers = std::get<Tensor>(entry);
  return numbers.rank() == 0 ? to_numpy(numbers).attr("item")() : to_numpy(numbers);
}

nb::tuple read_gguf(const nb::bytes& path) {
  const std::string name(path.c_str(), path.size());
  const GgufContents contents = without_gil([&] {
    try {
      return read_gguf_contents(name);
    } catch (const Error& error) {
      const bool is_damaged = error.code() == ErrorCode::invalid_argument;
      fail(is_damaged ? ErrorCode::invalid_model : error.code(), name, ": ", error.what());
    }
  });
  const nb::dict metadata;
  for (const auto& [key, entry] : contents.metadata) metadata[to_str(key)] = from_entry(entry);
  return nb::make_tuple(metadata, to_list(contents.tensors, [](const auto& tensor) {
                          return nb::make_tuple(to_str(tensor.name), to_str(tensor.type),
                                                nb::tuple(nb::cast(tensor.shape)), tensor.bytes);
                        }));
}

void load_model(LanguageModel* self, const nb::bytes& path, int threads, size_t memory_limit,
                size_t context_length, const std::string& cache, const nb::bytes& weight_cache,
                uint64_t weight_cache_limit) {
  require(cache == "f16" || cache == "int8", "the cache is \"", cache,
          "\", but must be \"f16\" or \"int8\"");
  const std::filesystem::path name(std::string(path.c_str(), path.size()));
  const LanguageModelOptions options = {.threads = threads,
                                        .memory_limit = memory_limit,
                                        .context_length = context_length,
                                        .cache_type = cache == "f16" ? DType::f16 : DType::s8,
                                        .weight_cache = to_folder(weight_cache),
                                        .weight_cache_limit = weight_cache_limit};
  new (self) LanguageModel(without_gil([&] { return LanguageModel(name, options); }));
}

nb::list feed_together(const std::vector<Context*>& contexts,
                       const std::vector<std::vector<int64_t>>& numbers, bool every,
                       bool handles_signals) {
  require(contexts.size() == numbers.size(), "there are ", contexts.size(), " contexts, but ",
          numbers.size(), " lists of tokens");
  std::vector<Tokens> tokens(contexts.size());
  std::vector<Context::Feed> feeds;
  for (size_t i = 0; i < contexts.size(); ++i) {
    require(contexts[i] != nullptr, "a context is None");
    feeds.push_back({*contexts[i], tokens[i] = to_tokens(numbers[i])});
  }
  const RunOptions options = stopped_by(nullptr, handles_signals);
  const Logits which = every ? Logits::every : Logits::last;
  return to_list(without_gil([&] { return Context::feed_together(feeds, which, options); }),
                 to_numpy);
}

Token sample_token(const Sampling& sampling, nb::handle array,
                   const std::vector<int64_t>& history) {
  const Tensor logits = tensor_from_array(array, "the logits");
  require(logits.rank() == 1, "the logits have shape ", logits.shape(), ", but must be a vector");
  return sample(ops::elements_as<float>(logits), to_tokens(history), sampling);
}

std::optional<std::string> ending_of(const Generator& generator) {
  switch (generator.ending()) {
    case Generator::Ending::stop_token:
      return "stop";
    case Generator::Ending::max_tokens:
      return "length";
    case Generator::Ending::context_full:
      return "context_full";
    default:
      return {};
  }
}

void bind_generation(nb::module_& module) {
  nb::class_<Sampling>(module, "Sampling")
      .def(
          "__init__",
          [](Sampling* self, double temperature, size_t top_k, double top_p, double min_p,
             double penalty, size_t window, uint64_t seed) {
            const Sampling sampling = {penalty, window, temperature, top_k, top_p, min_p, seed};
            const float logit = 0;
            sample({&logit, 1}, {}, sampling);  // Checks the options now.
            new (self) Sampling(sampling);
          },
          "temperature"_a, "top_k"_a, "top_p"_a, "min_p"_a, "repetition_penalty"_a,
          "repetition_window"_a, "seed"_a)
      .def("sample", sample_token, "logits"_a, "history"_a);
  nb::class_<Generator>(module, "Generator")
      .def(
          "__init__",
          [](Generator* self, Context& context, const std::vector<int64_t>& prompt,
             const Sampling& sampling, size_t max_tokens, const std::vector<int64_t>& stop_tokens,
             bool speculate, const std::optional<LanguageModel>& draft) {
            new (self) Generator(context, to_tokens(prompt),
                                 {sampling, max_tokens, to_tokens(stop_tokens), speculate, draft});
          },
          "context"_a, "prompt"_a, "sampling"_a, "max_tokens"_a, "stop_tokens"_a, "speculate"_a,
          "draft"_a.none())
      .def(
          "next",
          [](Generator& self, bool handles_signals) {
            const RunOptions options = stopped_by(nullptr, handles_signals);
            return without_gil([&] { return self.next(options); });
          },
          "handles_signals"_a)
      .def_prop_ro("ending", ending_of)
      .def_prop_ro("guessed", &Generator::guessed)
      .def_prop_ro("accepted", &Generator::accepted);
}

}  // namespace

void bind_language_model(nb::module_& module) {
  module.def("read_gguf", read_gguf, "path"_a);
  nb::class_<Context>(module, "Context")
      .def(
          "feed",
          [](Context& self, const std::vector<int64_t>& tokens, bool every, bool handles_signals) {
            return nb::object(feed_together({&self}, {tokens}, every, handles_signals)[0]);
          },
          "tokens"_a, "every"_a, "handles_signals"_a)
      .def("copy", &Context::copy)
      .def("rewind", &Context::rewind, "keep"_a)
      .def("tokens", &Context::tokens)
      .def("__len__", &Context::size);
  module.def("feed_together", feed_together, "contexts"_a, "tokens"_a, "every"_a,
             "handles_signals"_a);
  nb::class_<LanguageModel>(module, "LanguageModel")
      .def("__init__", load_model, "path"_a, "threads"_a, "memory_limit"_a, "context_length"_a,
           "cache"_a, "weight_cache"_a = nb::bytes(""), "weight_cache_limit"_a = 0)
      .def("weight_cache",
           [](const LanguageModel& self) { return from_report(self.weight_cache()); })
      .def_prop_ro("vocabulary_size", &LanguageModel::vocabulary_size)
      .def_prop_ro("context_length", &LanguageModel::context_length)
      .def_prop_ro("cache_bytes_per_token", &LanguageModel::cache_bytes_per_token)
      .def_prop_ro("threads", &LanguageModel::threads)
      .def("context", [](const LanguageModel& self) { return Context(self); })
      .def(
          "profile",
          [](const LanguageModel& self, size_t tokens, int runs) {
            return to_list(without_gil([&] { return self.profile(tokens, runs); }), from_node);
          },
          "tokens"_a, "runs"_a);
  bind_generation(module);
}

}  // namespace lowbit::python
