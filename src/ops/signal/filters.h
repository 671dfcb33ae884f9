// Windows and mel filters, as new tensors of f64.
#pragma once

#include <array>

#include "lowbit/tensor.h"

namespace lowbit::ops {

/// `terms[0] - terms[1] * cos(t) + terms[2] * cos(2 t)`, where `t` goes once around.
struct CosineWindow {
  std::array<double, 3> terms;
  bool is_periodic;  ///< The turn ends one sample after the last, and not at it.
};
Tensor cosine_window(const CosineWindow& window, int64_t size);

struct MelSpec {
  int64_t bands;
  int64_t dft_length;
  int64_t sample_rate;
  double lowest_hertz;
  double highest_hertz;
};
/// Triangles whose corners are on whole bins, as ONNX defines them: [dft_length / 2 + 1, bands].
Tensor mel_filters(const MelSpec& spec);

}  // namespace lowbit::ops
