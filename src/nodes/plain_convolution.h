#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

/// Conv or ConvTranspose of f64.
void import_plain_convolution(Import& import, bool is_transposed);

}  // namespace lowbit::nodes
