// From a GGUF file to a decoder.
#include <algorithm>
#include <array>

#include "import/formats.h"
#include "import/gguf/header.h"
#include "import/gguf/transformer.h"

namespace lowbit::gguf {
namespace {

struct Architecture {
  std::string_view name;
  Value (*build)(Transformer& g);
};

// Phi-3 is Qwen2 with some matrices joined, which its tensors' names tell.
constexpr auto kArchitectures = std::to_array<Architecture>({
    {"gemma3", gemma3},
    {"llama", llama},
    {"phi3", qwen2},
    {"qwen2", qwen2},
    {"qwen3", qwen3},
    {"smollm3", smollm3},
});

const Architecture& architecture_of(const GgufContents& contents) {
  const std::string name = Metadata(contents, "general").string("architecture");
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  if (found != kArchitectures.end()) return *found;
  std::string known;
  for (const Architecture& each : kArchitectures)
    known += text(known.empty() ? "" : ", ", each.name);
  fail(ErrorCode::unsupported, "the architecture \"", name,
       "\" is not supported; these are: ", known);
}

graph::Decoder import_decoder(const std::filesystem::path& path, Executor& executor) {
  const Parts parts(path);
  const Architecture& architecture = architecture_of(parts.contents());
  const Metadata config(parts.contents(), std::string(architecture.name));
  if (config.count("expert_count", 0) > 0) {
    fail(ErrorCode::unsupported, "a mixture of experts is not supported");
  }
  if (config.count("attention.causal", 1) == 0) {
    fail(ErrorCode::unsupported, "attention that is not causal is not supported");
  }
  Weights weights(parts, executor);
  Transformer transformer(config, weights);
  const Value hidden = architecture.build(transformer);
  graph::Decoder decoder = std::move(transformer).finish(hidden);
  weights.check_all_taken(architecture.name);
  return decoder;
}

template <typename From>
graph::Model refuse(From /*from*/, const ReadOptions& /*options*/) {
  fail(ErrorCode::unsupported,
       "a GGUF file holds a language model; open it as a LanguageModel, not as a session");
}

Likeness likeness(std::span<const std::byte> start) {
  const std::string_view letters(reinterpret_cast<const char*>(start.data()), start.size());
  return letters.starts_with(kMagic) ? Likeness::certain : Likeness::none;
}

}  // namespace

extern constexpr Format kFormat = {
    .likeness = likeness,
    .from_file = refuse<const std::filesystem::path&>,
    .from_bytes = refuse<std::span<const std::byte>>,
    .decoder_from_file = import_decoder,
    .other_files = [](const std::filesystem::path& path) { return Parts(path).others(); },
};

}  // namespace lowbit::gguf
