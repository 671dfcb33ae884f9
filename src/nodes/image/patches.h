// Operators that move values between an image and the windows over it; see ops/image/patches.h.
#pragma once

#include "nodes/checks.h"
#include "ops/image/patches.h"

namespace lowbit::nodes {

/// The inputs are the columns, the image's spatial sizes and the window's kernel.
NewOp column_sum_op(ops::Window window);
/// The inputs are a channels-last image, the offsets and perhaps a mask.
NewOp deformed_patches_op(ops::DeformationSpec spec);
/// The inputs are what a maximum pool with this window gave, its indices, and perhaps the shape.
NewOp unpool_op(ops::Window window);
/// The inputs are the matrices and the shape of the image that the grid is for.
NewOp affine_grid_op(bool aligns_corners);

}  // namespace lowbit::nodes
