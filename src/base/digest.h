// A 128-bit digest that is computed as fast as memory is read. It tells contents apart and shows
// damage. It is not cryptographic: someone who wants two contents with one digest can make them.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/input_file.h"
#include "lowbit/executor.h"

namespace lowbit {

struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  auto operator<=>(const Digest&) const = default;
  /// 32 hexadecimal digits.
  std::string hex() const;
};

Digest digest_of(std::span<const std::byte> bytes) noexcept;
inline Digest digest_of(std::string_view letters) noexcept {
  return digest_of(std::as_bytes(std::span(letters)));
}

/// A piece that was read from a file is still in the second-level cache when it is digested.
inline constexpr size_t kDigestPiece = size_t{128} << 10;

/// The digest of the list of the digests of each `kDigestPiece` bytes, which threads can share.
Digest digest_in_pieces(std::span<const std::byte> bytes, Executor& executor);
Digest digest_in_pieces(const InputFile& file, Executor& executor);

}  // namespace lowbit
