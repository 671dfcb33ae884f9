// AVX-512 F, BW, DQ and VL.
#pragma once

#include "simd/x86/zmm.h"
// The dot products build on the vectors.
#include "simd/x86/pair_dot.h"
