// Quantizes weights per tensor and per channel, and compares the errors.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

#include "lowbit/lowbit.hpp"

using lowbit::DType;
using lowbit::QuantParams;
using lowbit::Tensor;

int main() {
  // The second row is a hundred times smaller than the first.
  std::vector<float> values = {-2.0F, 0.3F, 1.1F, 1.9F, 0.004F, -0.02F, 0.011F, 0.017F};
  const Tensor weights = Tensor::wrap(values.data(), DType::f32, {2, 4});

  const QuantParams shared = QuantParams::from_range(-2, 2, DType::s8, /*symmetric=*/true);
  const QuantParams by_row = QuantParams::per_channel({2.0 / 127, 0.02 / 127}, {0, 0}, /*axis=*/0);

  for (const QuantParams& params : {shared, by_row}) {
    // A view takes its part of the parameters along: this row has one scale either way.
    const Tensor row = lowbit::quantize(weights, DType::s8, params)[1];
    std::printf("scale %.6f:", row.quant_params().scale());
    double error = 0;
    for (int64_t i = 0; i < row.size(); ++i) {
      std::printf(" %4d", row.data<int8_t>()[i]);
      error = std::max(error, std::abs(row[i].item() - weights[1][i].item()));
    }
    std::printf("   largest error %.6f\n", error);
  }
}
