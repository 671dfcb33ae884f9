// AVX2 with AVX-VNNI.
#pragma once

#include "simd/x86/ymm.h"
// The dot products build on the vectors.
#include "simd/x86/vnni_dot.h"
