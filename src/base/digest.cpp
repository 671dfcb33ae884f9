// Each block is summed as in the NH hash of UMAC: add a key to each 64-bit word, multiply the words
// in pairs, and add up the 128-bit products. Two different blocks have the same sum for at most one
// in 2^64 keys. A permutation then chains the sums, so the order of the blocks counts, and a change
// of one sum always changes the result.
#include "base/digest.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <exception>
#include <vector>

#include "base/parallel.h"

namespace lowbit {
namespace {

using Wide = unsigned __int128;

constexpr size_t kBlockBytes = 1024;
constexpr size_t kLineBytes = 64;
constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

constexpr uint64_t scrambled(uint64_t word) {
  for (int round = 0; round < 3; ++round) word = (word ^ word >> 31) * kGoldenRatio;
  return word ^ word >> 31;
}

constexpr auto kDigestKeys = [] {
  std::array<uint64_t, kBlockBytes / sizeof(uint64_t)> keys{};
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = scrambled(i + 1);
  return keys;
}();

// `at` is the line's offset in its block.
inline Wide sum_line(const std::byte* line, size_t at) {
  const auto keyed = [&](size_t index) {
    uint64_t word = 0;
    std::memcpy(&word, line + index * sizeof word, sizeof word);
    return word + kDigestKeys[at / sizeof word + index];
  };
  return Wide{keyed(0)} * keyed(1) + Wide{keyed(2)} * keyed(3) + Wide{keyed(4)} * keyed(5) +
         Wide{keyed(6)} * keyed(7);
}

// Feistel rounds, which lose nothing of the state.
Digest chained(Digest state, Wide sum) {
  state.low ^= static_cast<uint64_t>(sum);
  state.high ^= static_cast<uint64_t>(sum >> 64);
  state.high += scrambled(state.low);
  state.low += scrambled(state.high);
  return state;
}

}  // namespace

std::string Digest::hex() const {
  std::string digits;
  for (const uint64_t word : {high, low}) {
    for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[word >> shift & 15];
  }
  return digits;
}

Digest digest_of(std::span<const std::byte> bytes) noexcept {
  // The processor's own prefetching stops at the end of each page.
  constexpr size_t kAhead = 4 * kBlockBytes;
  Digest state = chained({kGoldenRatio, 0}, bytes.size());
  for (; bytes.size() >= kBlockBytes; bytes = bytes.subspan(kBlockBytes)) {
    const std::byte* ahead = bytes.data() + std::min(kAhead, bytes.size() - kBlockBytes);
    Wide sum = 0;
    for (size_t at = 0; at < kBlockBytes; at += kLineBytes) {
      __builtin_prefetch(ahead + at);
      sum += sum_line(bytes.data() + at, at);
    }
    state = chained(state, sum);
  }
  Wide sum = 0;
  for (size_t at = 0; at < bytes.size(); at += kLineBytes) {
    std::array<std::byte, kLineBytes> line{};
    std::memcpy(line.data(), bytes.data() + at, std::min(kLineBytes, bytes.size() - at));
    sum += sum_line(line.data(), at);
  }
  return chained(chained(state, sum), 0);
}

Digest digest_in_pieces(std::span<const std::byte> bytes, Executor& executor) {
  std::vector<Digest> pieces(ceil_div(bytes.size(), kDigestPiece));
  // Neighbouring pieces share a page table, for which threads would contend.
  constexpr size_t kGrain = 16;
  parallel_ranges(executor, pieces.size(), kGrain, [&](size_t begin, size_t end, int /*thread*/) {
    for (size_t index = begin; index < end; ++index) {
      const std::span rest = bytes.subspan(index * kDigestPiece);
      pieces[index] = digest_of(rest.first(std::min(kDigestPiece, rest.size())));
    }
  });
  return digest_of(std::as_bytes(std::span(pieces)));
}

Digest digest_in_pieces(const InputFile& file, Executor& executor) {
  std::vector<Digest> pieces(ceil_div(file.size(), kDigestPiece));
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  parallel_ranges(executor, pieces.size(), 1, [&](size_t begin, size_t end, int /*thread*/) {
    try {
      std::vector<std::byte> piece;
      for (size_t index = begin; index < end && !has_failed; ++index) {
        piece.resize(std::min<uint64_t>(kDigestPiece, file.size() - index * kDigestPiece));
        file.read(index * kDigestPiece, piece);
        pieces[index] = digest_of(piece);
      }
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
  return digest_of(std::as_bytes(std::span(pieces)));
}

}  // namespace lowbit
