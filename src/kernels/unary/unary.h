// Elementwise functions of one input.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/by_type.h"

namespace lowbit::kernels {

/// ops/elementwise/unary.cpp has each function's formula. `output` may be `input`.
using FloatUnary = void(const float* input, float* output, size_t count, float alpha, float beta);

using Convert = void(const void* input, void* output, size_t count);

/// Gives `table[input]` for each byte. `output` may be `input`.
using LookUp = void(const uint8_t* input, uint8_t* output, size_t count, const uint8_t* table);

struct UnaryKernels {
  FloatUnary* abs;
  FloatUnary* negate;
  FloatUnary* round;
  FloatUnary* floor;
  FloatUnary* ceil;
  FloatUnary* reciprocal;
  FloatUnary* square;
  FloatUnary* cube;
  FloatUnary* sqrt;
  FloatUnary* half_power;
  FloatUnary* exp;
  FloatUnary* expm1;
  FloatUnary* log;
  FloatUnary* log1p;
  FloatUnary* erf;
  FloatUnary* sin;
  FloatUnary* cos;
  FloatUnary* tan;
  FloatUnary* asin;
  FloatUnary* acos;
  FloatUnary* atan;
  FloatUnary* sinh;
  FloatUnary* cosh;
  FloatUnary* tanh;
  FloatUnary* asinh;
  FloatUnary* acosh;
  FloatUnary* atanh;
  FloatUnary* sigmoid;
  FloatUnary* swish;
  FloatUnary* hard_sigmoid;
  FloatUnary* hard_swish;
  FloatUnary* gelu;
  FloatUnary* gelu_tanh;
  FloatUnary* leaky_relu;
  FloatUnary* elu;
  FloatUnary* celu;
  FloatUnary* softplus;
  FloatUnary* mish;

  ByStorageType<Convert> to_f32;
  Convert* s32_to_f32;
  Convert* f32_to_f16;

  LookUp* look_up;
};

}  // namespace lowbit::kernels
