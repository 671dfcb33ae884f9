// Quick hashes of weights in memory, by which lowbit.torch notices that they have changed.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "module.h"

namespace lowbit::python {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kRowsAhead = 32;

// A change to any one word changes the result, since each step can be undone.
class Hash {
 public:
  void add_line(const std::byte* line) {
    for (size_t i = 0; i < lanes_.size(); ++i) {
      uint64_t word = 0;
      std::memcpy(&word, line + i * sizeof word, sizeof word);
      lanes_[i] = mixed(lanes_[i], word);
    }
  }

  void add(const std::byte* bytes, size_t size) {
    for (; size >= kLine; bytes += kLine, size -= kLine) add_line(bytes);
    if (size == 0) return;
    std::array<std::byte, kLine> rest{};
    std::memcpy(rest.data(), bytes, size);
    add_line(rest.data());
  }

  uint64_t result() const {
    uint64_t all = 0;
    for (const uint64_t lane : lanes_) all = mixed(all, lane);
    return all;
  }

 private:
  static uint64_t mixed(uint64_t state, uint64_t word) {
    return std::rotl((state ^ word) * 0x9E3779B97F4A7C15, 29);
  }

  std::array<uint64_t, kLine / sizeof(uint64_t)> lanes_{};
};

struct Span {
  const std::byte* start;
  uint64_t size;
  uint64_t row_size;  // 0 to read every byte.
};

// Reads lines along a diagonal that wraps around, until it has met each row and each column.
uint64_t fingerprint(const Span& span) {
  Hash hash;
  const uint64_t rows = span.row_size < kLine ? 0 : span.size / span.row_size;
  const uint64_t lines = ceil_div(span.row_size, kLine);
  const auto line_at = [&](uint64_t step) {
    const uint64_t column = std::min(step % lines * kLine, span.row_size - kLine);
    return span.start + step % rows * span.row_size + column;
  };
  for (uint64_t step = 0; rows > 0 && step < std::max(rows, lines); ++step) {
    __builtin_prefetch(line_at(step + kRowsAhead));
    hash.add_line(line_at(step));
  }
  hash.add(span.start + rows * span.row_size, span.size - rows * span.row_size);
  return hash.result();
}

// The caller vouches for the memory.
nb::bytes fingerprints(const nb::bytes& spans) {
  std::vector<uint64_t> results(spans.size() / sizeof(Span));
  for (size_t i = 0; i < results.size(); ++i) {
    Span span{};
    std::memcpy(&span, spans.c_str() + i * sizeof span, sizeof span);
    results[i] = fingerprint(span);
  }
  return nb::bytes(results.data(), results.size() * sizeof(uint64_t));
}

}  // namespace

void bind_fingerprints(nb::module_& module) {
  module.def("fingerprints", fingerprints, nb::arg("spans"));
}

}  // namespace lowbit::python
