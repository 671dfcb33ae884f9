// Elementary functions in f64, to be called instead of those of <cmath>, whose last bits differ
// between C libraries and even between CPUs. These use only operations that IEEE 754 defines
// exactly, so they give the same bits everywhere. Zeros, infinities and NaN are treated as in C.
// docs/numerics.md states the errors.
//
// Kernels include this file, so it defines nothing inline.
#pragma once

namespace lowbit::math {

double exp(double x);
double expm1(double x);
double log(double x);
double log1p(double x);
double pow(double x, double y);

double sin(double x);
double cos(double x);
double tan(double x);
double asin(double x);
double acos(double x);
double atan(double x);

double sinh(double x);
double cosh(double x);
double tanh(double x);
double asinh(double x);
double acosh(double x);
double atanh(double x);

double erf(double x);
double erfc(double x);

}  // namespace lowbit::math
