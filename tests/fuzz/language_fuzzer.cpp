// Any bytes as a GGUF file: loading them, and feeding a few tokens at once and then one by one.
#include <array>
#include <cstring>

#include "fuzz/budget.h"
#include "fuzz/same_bits.h"
#include "fuzz/values.h"
#include "lowbit/error.h"
#include "lowbit/language_model.h"
#include "support/temporary_folder.h"

using namespace lowbit;

namespace {

constexpr std::array<Token, 5> kTokens = {1, 0, 3, 3, 2};
// The seeds' metadata and lists of tensors end before this. The rest is weights.
constexpr size_t kHeaderBytes = 3072;

Tensor last_logits(const std::filesystem::path& path, int threads, size_t piece) {
  Context context(LanguageModel(path, {.threads = threads, .memory_limit = fuzz::kMemoryLimit}));
  Tensor logits;
  for (size_t done = 0; done < kTokens.size(); done += piece) {
    logits = context.feed(std::span(kTokens).subspan(done, piece), Logits::last, fuzz::few_steps());
  }
  return logits;
}

// Fields are not aligned, but a small number has zeros above its first byte.
void change_number(uint8_t* data, size_t size, fuzz::Dice& dice) {
  uint32_t word = 0;
  uint8_t* place = nullptr;
  for (int attempt = 0; attempt < 20 && (word == 0 || word > 0xFF); ++attempt) {
    place = data + dice.below(size - sizeof(int64_t));
    std::memcpy(&word, place, sizeof word);
  }
  const int64_t number = dice.integer(word);
  std::memcpy(place, &number, dice.one_in(4) ? sizeof number : sizeof word);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const test::TemporaryFolder folder;
  folder.write("model.gguf", {reinterpret_cast<const char*>(data), size});
  const std::filesystem::path path = folder.path() / "model.gguf";
  try {
    fuzz::use_backend(size);
    const Tensor at_once = last_logits(path, 1, kTokens.size());
    fuzz::use_backend(size + 1);
    fuzz::expect_same(at_once, last_logits(path, 2, 1), "the logits");
  } catch (const Error& error) {
    if (*error.what() == '\0') fuzz::report("an error has no message");
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  fuzz::Dice dice(seed);
  if (size <= kHeaderBytes || dice.one_in(8)) return LLVMFuzzerMutate(data, size, capacity);
  do {
    if (dice.one_in(3)) {
      constexpr size_t kStretch = 8;
      LLVMFuzzerMutate(data + dice.below(kHeaderBytes - kStretch), kStretch, kStretch);
    } else {
      change_number(data, kHeaderBytes, dice);
    }
  } while (dice.one_in(3));
  return size;
}
// NOLINTEND(readability-identifier-naming)
