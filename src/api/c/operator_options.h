// The C++ options that the C structs of the operators stand for.
#pragma once

#include "lowbit/channel_affine.h"
#include "lowbit/convolution.h"
#include "lowbit/lowbit.h"
#include "lowbit/matmul.h"
#include "lowbit/reduction.h"

namespace lowbit::capi {

ConvolutionOptions options_from(const lowbit_convolution_options& given);
MatMulOptions options_from(const lowbit_matmul_options& given);
ReductionOptions options_from(const lowbit_reduction_options& given);
ChannelAffineOptions options_from(const lowbit_channel_affine_options& given);

/// Absent if it is all zero.
std::optional<Encoding> encoding_from(const lowbit_encoding& given, const char* name);
WeightLayout layout_from(lowbit_weight_layout layout);
Reduce reduce_from(lowbit_reduce function);

}  // namespace lowbit::capi
