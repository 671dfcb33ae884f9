// AVX2 with FMA and F16C.
#pragma once

#include "simd/x86/ymm.h"
// The dot products build on the vectors.
#include "simd/x86/pair_dot.h"
