// What a convolution algorithm is made for. It outlives the algorithm.
#pragma once

#include <algorithm>

#include "kernels/table.h"
#include "ops/conv/window.h"
#include "ops/matmul/arithmetic.h"
#include "ops/matmul/filters.h"
#include "ops/step.h"

namespace lowbit::ops {

struct Layer {
  Window window;
  FilterShape shape;
  ProductArithmetic arithmetic;
  const kernels::Table& table;
  bool has_residual;
  Shape image_size;  ///< As in ConvolutionSpec.

  const void* residual(const Buffers& buffers) const {
    return has_residual && buffers.inputs.size() > 1 ? buffers.inputs[1] : nullptr;
  }
  const kernels::OutputStage& stage(const Buffers& buffers) const {
    return arithmetic.stage(residual(buffers));
  }

  /// Where `pixels` consecutive pixels' results for some neighbouring channels go.
  kernels::SumBlock output_block(const Buffers& buffers, size_t first_pixel, size_t pixels,
                                 size_t first_channel, size_t channels) const {
    return {.rows = pixels,
            .first_channel = first_channel,
            .channels = channels,
            .first_output = first_pixel * shape.outputs() + first_channel,
            .output_stride = shape.outputs(),
            .output = buffers.outputs[0],
            .residual = residual(buffers)};
  }

  /// An integer weight less its zero point: from -255 to 255.
  int32_t centred_weight(const int8_t* filters, size_t output, size_t index) const {
    return filters[output * shape.depth() + index] - arithmetic.weight_zero_points()[output];
  }

  /// How many s8 values it takes to sum to any one centred weight: 1 to 3.
  size_t weight_parts(const int8_t* filters) const {
    int32_t least = 0;
    int32_t most = 1;
    for (size_t output = 0; output < shape.outputs(); ++output) {
      for (size_t index = 0; index < shape.depth(); ++index) {
        const int32_t weight = centred_weight(filters, output, index);
        least = std::min(least, weight);
        most = std::max(most, weight);
      }
    }
    return static_cast<size_t>(std::max(ceil_div(-least, 128), ceil_div(most, 127)));
  }
};

}  // namespace lowbit::ops
