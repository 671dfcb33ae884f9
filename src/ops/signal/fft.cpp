// Lengths whose factors are 2, 3 and 5 take Stockham's passes, which need no reordering. Any other
// becomes a convolution of such a length, by Bluestein's method.
#include "ops/signal/fft.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <utility>

#include "base/arithmetic.h"
#include "base/math/functions.h"
#include "base/memory_account.h"

namespace lowbit::ops {
namespace {

std::array<Complex, 2> butterfly(const std::array<Complex, 2>& x) {
  return {x[0] + x[1], x[0] - x[1]};
}

std::array<Complex, 3> butterfly(const std::array<Complex, 3>& x) {
  const Complex sum = x[1] + x[2];
  const Complex even = x[0] - sum * 0.5;
  const Complex odd = (x[1] - x[2]).times_minus_i() * (std::numbers::sqrt3 / 2);
  return {x[0] + sum, even + odd, even - odd};
}

std::array<Complex, 4> butterfly(const std::array<Complex, 4>& x) {
  const Complex even_sum = x[0] + x[2];
  const Complex even = x[0] - x[2];
  const Complex odd_sum = x[1] + x[3];
  const Complex odd = (x[1] - x[3]).times_minus_i();
  return {even_sum + odd_sum, even + odd, even_sum - odd_sum, even - odd};
}

std::array<Complex, 5> butterfly(const std::array<Complex, 5>& x) {
  // Of one and of two fifths of a turn.
  constexpr double kCos1 = (std::numbers::phi - 1) / 2;
  constexpr double kCos2 = -std::numbers::phi / 2;
  constexpr double kSin1 = 0.95105651629515357212;
  constexpr double kSin2 = 0.58778525229247312917;
  const Complex sum1 = x[1] + x[4];
  const Complex sum2 = x[2] + x[3];
  const Complex gap1 = (x[1] - x[4]).times_minus_i();
  const Complex gap2 = (x[2] - x[3]).times_minus_i();
  const Complex even1 = x[0] + (sum1 * kCos1 + sum2 * kCos2);
  const Complex even2 = x[0] + (sum1 * kCos2 + sum2 * kCos1);
  const Complex odd1 = gap1 * kSin1 + gap2 * kSin2;
  const Complex odd2 = gap1 * kSin2 - gap2 * kSin1;
  return {x[0] + (sum1 + sum2), even1 + odd1, even2 + odd2, even2 - odd2, even1 - odd1};
}

// Splits each of `stride` interleaved transforms into `Radix` of length `part`.
template <size_t Radix>
void stockham_pass(const Complex* from, Complex* to, size_t part, size_t stride,
                   const Complex* roots) {
  [&]<size_t... J>(std::index_sequence<J...>) {
    for (size_t p = 0; p < part; ++p) {
      const std::array<Complex, Radix> twiddles = {roots[p * J * stride]...};
      for (size_t q = 0; q < stride; ++q) {
        const auto y = butterfly(std::array{from[q + stride * (p + J * part)]...});
        ((to[q + stride * (Radix * p + J)] = J == 0 || p == 0 ? y[J] : y[J] * twiddles[J]), ...);
      }
    }
  }
  (std::make_index_sequence<Radix>());
}

// The least length from `least` on that has no factors but 2, 3 and 5.
size_t smooth_length(size_t least) {
  size_t best = SIZE_MAX;
  for (size_t fives = 1; fives < 5 * least; fives *= 5) {
    for (size_t odd = fives; odd < 3 * least; odd *= 3) {
      size_t length = odd;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

}  // namespace

Complex root_of_unity(uint64_t k, uint64_t n) {
  // The angle within its quarter is `rest / n` of that, and is taken from the nearer end.
  const uint64_t rest = 4 * k % n;
  const bool is_mirrored = 2 * rest > n;
  const double angle = std::numbers::pi / 2 * static_cast<double>(is_mirrored ? n - rest : rest) /
                       static_cast<double>(n);
  const double cosine = math::cos(angle);
  const double sine = math::sin(angle);
  Complex root = is_mirrored ? Complex{sine, -cosine} : Complex{cosine, -sine};
  for (uint64_t quarter = 0; quarter < 4 * k / n; ++quarter) root = root.times_minus_i();
  return root;
}

Fft::Fft(size_t length) : length_(length) {
  size_t rest = length;
  for (const size_t radix : {4U, 2U, 3U, 5U}) {
    for (; rest % radix == 0; rest /= radix) radices_.push_back(radix);
  }
  // The padded transform, its filter and the scratch for that are each about twice as long.
  check_memory(length, sizeof(Complex) * (rest == 1 ? 1 : 8));
  if (rest == 1) {
    roots_.resize(length);
    for (size_t k = 0; k < length; ++k) roots_[k] = root_of_unity(k, length);
    return;
  }
  padded_ = std::make_unique<Fft>(smooth_length(2 * length - 1));
  chirp_.resize(length);
  filter_.resize(room());
  size_t square = 0;  // Of k, modulo twice the length.
  for (size_t k = 0; k < length; ++k) {
    chirp_[k] = root_of_unity(square, 2 * length);
    square = (square + 2 * k + 1) % (2 * length);
    filter_[k] = filter_[(room() - k) % room()] =
        chirp_[k].conjugate() * (1 / static_cast<double>(room()));
  }
  std::vector<Complex> scratch(room());
  if (padded_->forward(filter_.data(), scratch.data()) == scratch.data()) filter_.swap(scratch);
}

Complex* Fft::forward(Complex* data, Complex* scratch) const {
  if (padded_) return by_convolution(data, scratch);
  static constexpr std::array kPasses = {stockham_pass<2>, stockham_pass<3>, stockham_pass<4>,
                                         stockham_pass<5>};
  size_t part = length_;
  size_t stride = 1;
  for (const size_t radix : radices_) {
    part /= radix;
    kPasses[radix - 2](data, scratch, part, stride, roots_.data());
    std::swap(data, scratch);
    stride *= radix;
  }
  return data;
}

Complex* Fft::by_convolution(Complex* data, Complex* scratch) const {
  for (size_t k = 0; k < length_; ++k) data[k] = data[k] * chirp_[k];
  std::fill(data + length_, data + room(), Complex{});
  Complex* spectrum = padded_->forward(data, scratch);
  // The inverse transform is the forward one between two conjugations.
  for (size_t k = 0; k < room(); ++k) spectrum[k] = (spectrum[k] * filter_[k]).conjugate();
  Complex* result = padded_->forward(spectrum, spectrum == data ? scratch : data);
  for (size_t k = 0; k < length_; ++k) result[k] = result[k].conjugate() * chirp_[k];
  return result;
}

}  // namespace lowbit::ops
