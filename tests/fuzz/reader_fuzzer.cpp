// Any bytes as a model file: loading them, and planning a run for the shapes that they declare.
#include <cstring>

#include "fuzz/budget.h"
#include "fuzz/mutations.h"
#include "fuzz/same_bits.h"
#include "lowbit/error.h"
#include "support/temporary_folder.h"

using namespace lowbit;

namespace {

// Only a model in a file may have external data.
Session load(std::string_view bytes) {
  const SessionOptions options = {.threads = 1, .memory_limit = fuzz::kMemoryLimit};
  if (bytes.find("location") == std::string_view::npos) {
    return Session(std::as_bytes(std::span(bytes)), options);
  }
  static const test::TemporaryFolder folder;
  folder.write("weights", std::string(256, '\1'));
  folder.write("model.onnx", std::string(bytes));
  return Session(folder.path() / "model.onnx", options);
}

bool is_tflite(const uint8_t* data, size_t size) {
  return size >= 8 && std::memcmp(data + 4, "TFL3", 4) == 0;
}

// A FlatBuffer's offsets, indices, sizes and options are aligned words, and moving any byte would
// break all its offsets.
void change_word(uint8_t* data, size_t size, fuzz::Dice& dice) {
  int32_t word = 0;
  uint8_t* place = data + dice.below(size / sizeof word) * sizeof word;
  std::memcpy(&word, place, sizeof word);
  word = static_cast<int32_t>(dice.integer(word));
  std::memcpy(place, &word, sizeof word);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::use_backend(size);
  try {
    load({reinterpret_cast<const char*>(data), size}).describe({}, fuzz::few_steps());
  } catch (const Error& error) {
    if (*error.what() == '\0') fuzz::report("an error has no message");
  }
  return 0;
}

// Changing bytes tries the parser, but seldom gets past it; changing fields does.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  fuzz::Dice dice(seed);
  if (is_tflite(data, size) && !dice.one_in(4)) {
    do {
      change_word(data, size, dice);
    } while (dice.one_in(2));
    return size;
  }
  std::optional<fuzz::Message> model = fuzz::decode_model(data, size);
  if (!model || dice.one_in(4)) return LLVMFuzzerMutate(data, size, capacity);
  do {
    fuzz::mutate_field(*model, dice);
  } while (dice.one_in(2));
  return fuzz::write_model(*model, data, capacity);
}
// NOLINTEND(readability-identifier-naming)
