// The index is a list of 64-bit words in the machine's byte order, and its last word counts the
// others. Every list in it begins with its length.
#include "cache/index.h"

#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::cache {
namespace {

constexpr size_t kWord = sizeof(uint64_t);

class Words {
 public:
  explicit Words(std::span<const std::byte> bytes) : rest_(bytes) {}

  uint64_t next() {
    require(rest_.size() >= kWord, "the index ends early");
    uint64_t word = 0;
    std::memcpy(&word, rest_.data(), kWord);
    rest_ = rest_.subspan(kWord);
    return word;
  }
  Digest digest() { return {next(), next()}; }
  bool is_empty() const { return rest_.empty(); }

 private:
  std::span<const std::byte> rest_;
};

Result decode_result(Words& words) {
  const uint64_t type = words.next();
  require(type <= static_cast<uint64_t>(DType::f4e2m1), "the index has the unknown type ", type);
  Result result = {static_cast<DType>(type), {}, {words.digest()}};
  for (uint64_t left = words.next(); left > 0; --left) {
    result.shape.push_back(static_cast<int64_t>(words.next()));
  }
  result.content.size = storage_size(result.type, element_count(result.shape));
  return result;
}

}  // namespace

std::vector<std::byte> encode(const Index& index) {
  std::vector<uint64_t> words;
  const auto add = [&](std::initializer_list<uint64_t> some) { words.insert(words.end(), some); };
  add({index.offsets.size()});
  for (const auto& [content, offset] : index.offsets) {
    add({content.digest.low, content.digest.high, content.size, offset});
  }
  add({index.steps.size()});
  for (const auto& [key, results] : index.steps) {
    add({key.low, key.high, results.size()});
    for (const auto& [type, shape, content] : results) {
      add({static_cast<uint64_t>(type), content.digest.low, content.digest.high, shape.size()});
      for (const int64_t size : shape) add({static_cast<uint64_t>(size)});
    }
  }
  add({words.size()});
  const std::span bytes = std::as_bytes(std::span(words));
  return {bytes.begin(), bytes.end()};
}

Index decode(std::span<const std::byte> file) {
  require(file.size() >= kWord, "there is no index");
  const uint64_t count = Words(file.last(kWord)).next();
  require(count < file.size() / kWord, "the index is longer than the file");
  const uint64_t start = file.size() - (count + 1) * kWord;
  Words words(file.subspan(start, count * kWord));
  Index index;
  for (uint64_t left = words.next(); left > 0; --left) {
    const Content content = {words.digest(), words.next()};
    const uint64_t offset = words.next();
    require(offset % kAlignment == 0 && offset <= start && content.size <= start - offset,
            "the index places ", content.size, " bytes at offset ", offset);
    index.offsets[content] = offset;
  }
  for (uint64_t left = words.next(); left > 0; --left) {
    std::vector<Result>& results = index.steps[words.digest()];
    for (uint64_t more = words.next(); more > 0; --more) results.push_back(decode_result(words));
  }
  require(words.is_empty(), "the index goes on after its end");
  return index;
}

}  // namespace lowbit::cache
