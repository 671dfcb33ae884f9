// The Fourier transform, and the ways out of complex numbers.
#include "nodes/signal/signal.h"

#include "builder/terms.h"
#include "import/tflite/operators/operators.h"

namespace lowbit::tflite {
namespace {

// Over the last two axes, which are cut or padded with zeros to the given lengths. Audio has a
// first length of 1, along which there is nothing to transform.
void import_rfft_2d(Operation& op) {
  const Ints lengths = op.integers(1);
  require(lengths.size() == 2, "it needs two lengths, but has ", lengths);
  const auto transformed = [&](Value* x, int64_t length, int64_t axis, bool is_one_sided) {
    return op.add(dft_op(/*is_inverse=*/false, is_one_sided),
                  {x, list_of(op, {length}), list_of(op, {axis})});
  };
  Value* bins = transformed(unsqueeze(op, op.floats(0), {-1}), lengths[1], -2, true);
  if (lengths[0] != 1) {
    bins = transformed(bins, lengths[0], -3, false);
  } else if (bins->type.dimension(-3) != 1) {
    bins = slice(op, bins, -3, 0, 1);
  }
  const auto part = [&](int64_t index) {
    return squeeze(op, slice(op, bins, -1, index, index + 1), {-1});
  };
  op.set_slot({part(0), part(1)});
}

Value* imaginary_part(const Operation& op) {
  require(op.slot(0).imaginary != nullptr, "the input is not complex");
  return op.slot(0).imaginary;
}

void import_real(Operation& op) { op.set(op.stored(0)); }
void import_imag(Operation& op) { op.set(imaginary_part(op)); }

void import_complex_abs(Operation& op) {
  Value* imaginary = imaginary_part(op);
  Value* real = op.stored(0);
  Value* power = times(op, real, real);
  op.set(apply(op, {UnaryFunction::sqrt}, plus(op, power, times(op, imaginary, imaginary))));
}

}  // namespace

std::vector<Operator> signal_operators() {
  return {
      {"COMPLEX_ABS", import_complex_abs, Complex::taken},
      {"IMAG", import_imag, Complex::taken},
      {"REAL", import_real, Complex::taken},
      {"RFFT2D", import_rfft_2d},
  };
}

}  // namespace lowbit::tflite
