#include "base/digest.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "support/temporary_folder.h"

namespace lowbit::test {
namespace {

std::string random_letters(size_t size) {
  std::mt19937 random(5);
  std::string letters(size, '\0');
  for (char& letter : letters) letter = static_cast<char>(random());
  return letters;
}

TEST(Digest, EveryBitAndEveryLengthCounts) {
  std::set<Digest> seen;
  size_t count = 0;
  for (std::string letters : {std::string(2200, '\0'), random_letters(2200)}) {
    for (size_t size = 2; size <= letters.size(); ++size, ++count) {
      seen.insert(digest_of(std::string_view(letters).substr(0, size)));
    }
    for (size_t bit = 0; bit < 8 * letters.size(); ++bit, ++count) {
      const auto flip = [&] { letters[bit / 8] ^= static_cast<char>(1 << bit % 8); };
      flip();
      seen.insert(digest_of(letters));
      flip();
    }
  }
  EXPECT_EQ(seen.size(), count);
}

// These leave a plain sum or an exclusive or unchanged.
TEST(Digest, SwapsAndPairsOfSignsCount) {
  const std::string original = random_letters(4096);
  std::set<Digest> seen = {digest_of(original)};
  size_t count = 1;
  for (const ptrdiff_t width : {4, 8, 16, 64, 1024}) {
    for (ptrdiff_t at = width; at < 4096; at += width, ++count) {
      std::string swapped = original;
      std::swap_ranges(swapped.begin(), swapped.begin() + width, swapped.begin() + at);
      seen.insert(digest_of(swapped));
    }
  }
  for (size_t at = 11; at < 4096; at += 4, ++count) {
    std::string negated = original;
    for (const size_t place : {size_t{7}, at}) negated[place] ^= static_cast<char>(0x80);
    seen.insert(digest_of(negated));
  }
  EXPECT_EQ(seen.size(), count);
}

TEST(Digest, IsTheSameFromAFileAndOnAnyThreads) {
  const TemporaryFolder folder;
  ThreadPool pool(3);
  std::set<Digest> seen;
  for (const size_t size : {size_t{0}, size_t{9}, kDigestPiece, 17 * kDigestPiece + 1}) {
    const std::string letters = random_letters(size);
    folder.write("file", letters);
    const Digest digest = digest_in_pieces(std::as_bytes(std::span(letters)), calling_thread());
    EXPECT_EQ(digest_in_pieces(std::as_bytes(std::span(letters)), pool), digest);
    EXPECT_EQ(digest_in_pieces(InputFile(folder.path() / "file"), pool), digest);
    EXPECT_TRUE(seen.insert(digest).second);
  }
}

}  // namespace
}  // namespace lowbit::test
