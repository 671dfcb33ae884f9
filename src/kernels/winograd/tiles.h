// What the float and the integer transforms share. For kernel bodies only.
#pragma once

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

// F(2, 3) along one axis.

template <typename V>
LOWBIT_INLINE void input_line(const V (&d)[4], V (&v)[4]) {
  v[0] = d[0] - d[2];
  v[1] = d[2] + d[1];
  v[2] = d[2] - d[1];
  v[3] = d[3] - d[1];
}

template <typename V>
LOWBIT_INLINE void output_line(const V (&m)[4], V (&y)[2]) {
  y[0] = m[0] + (m[1] + m[2]);
  y[1] = m[3] + (m[1] - m[2]);
}

// Steps through memory with one address, where the compiler would keep dozens and spill them.
template <typename Pointer>
LOWBIT_INLINE Pointer advance(Pointer& address, size_t stride) {
  const Pointer now = address;
  address += stride;
  asm("" : "+r"(address));
  return now;
}

// Applies `line` to each row of `In` x `In` values from `read`, then to each column, and hands the
// `Out` x `Out` results to `write` column by column. As it transposes, positions run column by
// column and pixels row by row.
template <typename V, size_t In, size_t Out, typename Line, typename Read, typename Write>
LOWBIT_INLINE void transform(const Line& line, const Read& read, const Write& write) {
  V rows[In][Out];
  LOWBIT_UNROLL
  for (size_t y = 0; y < In; ++y) {
    V row[In];
    LOWBIT_UNROLL
    for (size_t x = 0; x < In; ++x) row[x] = read(x);
    line(row, rows[y]);
  }
  LOWBIT_UNROLL
  for (size_t x = 0; x < Out; ++x) {
    V column[In];
    V results[Out];
    LOWBIT_UNROLL
    for (size_t y = 0; y < In; ++y) column[y] = rows[y][x];
    line(column, results);
    LOWBIT_UNROLL
    for (size_t y = 0; y < Out; ++y) write(results[y]);
  }
}

}  // namespace
}  // namespace lowbit::kernels
