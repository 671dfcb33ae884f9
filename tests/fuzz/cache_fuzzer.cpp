// Any bytes as a file of the weight cache: as they are, and as the contents behind a sound seal.
#include <algorithm>

#include "cache/index.h"
#include "cache/sealed_file.h"
#include "fuzz/same_bits.h"
#include "lowbit/error.h"
#include "support/temporary_folder.h"

using namespace lowbit;

namespace {

using Bytes = std::span<const std::byte>;

void check_index(Bytes file) {
  const cache::Index index = cache::decode(file);
  for (const auto& [content, offset] : index.offsets) {
    if (offset > file.size() || content.size > file.size() - offset) {
      fuzz::report("a content lies outside the file");
    }
  }
  std::vector<std::byte> again(file.begin(), file.end());
  const std::vector<std::byte> encoded = cache::encode(index);
  again.insert(again.end(), encoded.begin(), encoded.end());
  const cache::Index same = cache::decode(again);
  if (same.offsets != index.offsets || same.steps != index.steps) {
    fuzz::report("an index changes when it is written and read");
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const test::TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "file";
  const Bytes bytes = std::as_bytes(std::span(data, size));
  const Digest key = {};
  folder.write("file", {reinterpret_cast<const char*>(data), size});
  if (cache::SealedFile::open(path, key, calling_thread())) fuzz::report("a seal was forged");

  const std::unique_ptr<cache::Draft> draft = cache::Draft::begin(path);
  draft->append(bytes);
  draft->publish(key);
  const auto sealed = cache::SealedFile::open(path, key, calling_thread());
  if (!sealed || !std::ranges::equal(sealed->bytes(), bytes)) fuzz::report("a sound file is lost");
  try {
    check_index(bytes);
  } catch (const Error& error) {
    if (*error.what() == '\0') fuzz::report("an error has no message");
  }
  return 0;
}
