// AVX-512 with VNNI.
#pragma once

#include "simd/x86/zmm.h"
// The dot products build on the vectors.
#include "simd/x86/vnni_dot.h"
