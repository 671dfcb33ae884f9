// The discrete Fourier transform of any length, in O(n log n). It is plain f64 arithmetic in a
// fixed order, with lowbit's own sines, so it gives the same bits everywhere.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace lowbit::ops {

/// Unlike std::complex, it multiplies by the plain formula, without a call to recover infinities.
struct Complex {
  double re = 0;
  double im = 0;

  Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  Complex operator*(double factor) const { return {re * factor, im * factor}; }
  Complex conjugate() const { return {re, -im}; }
  Complex times_minus_i() const { return {im, -re}; }
};

/// `exp(-2 pi i k / n)`, for `k` from 0 up to `n`. It is exact at the quarter turns.
Complex root_of_unity(uint64_t k, uint64_t n);

class Fft {
 public:
  explicit Fft(size_t length);

  /// The elements that each of the two arrays of `forward` needs.
  size_t room() const { return padded_ ? padded_->length_ : length_; }

  /// Transforms the first `length` elements of `data`. Both arrays are overwritten, and it returns
  /// the one that holds the result.
  Complex* forward(Complex* data, Complex* scratch) const;

 private:
  Complex* by_convolution(Complex* data, Complex* scratch) const;

  size_t length_;
  std::vector<size_t> radices_;
  std::vector<Complex> roots_;
  // For a length with a prime factor above 5.
  std::unique_ptr<const Fft> padded_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

}  // namespace lowbit::ops
