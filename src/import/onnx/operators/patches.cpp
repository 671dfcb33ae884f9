// Operators that move values between an image and the windows or the grid over it.
#include "nodes/image/patches.h"

#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"
#include "nodes/copy/copy.h"

namespace lowbit::onnx {
namespace {

ops::Window dilated_window(Attributes& attributes, Ints kernel = {}) {
  return {std::move(kernel), attributes.integers("strides"), attributes.integers("dilations"),
          attributes.integers("pads")};
}

void import_col2im(Import& import) {
  check_floats(import.input(0), "the input");
  check_index_type(import.input(1), "the image's shape");
  check_index_type(import.input(2), "the block's shape");
  import.emit(column_sum_op(dilated_window(import.attributes)),
              {import.input(0), import.input(1), import.input(2)});
}

Ints deformed_kernel(Attributes& attributes, const TensorType& weights) {
  Ints kernel = attributes.integers("kernel_shape");
  if (weights.size() != kUnknown && weights.shape->size() > 2) {
    const Ints actual(weights.shape->begin() + 2, weights.shape->end());
    require(kernel.empty() || kernel == actual, "the kernel's shape is ", kernel,
            ", but the weights have shape ", *weights.shape);
    return actual;
  }
  if (kernel.empty()) fail(ErrorCode::unsupported, "the kernel's shape must be known at load");
  return kernel;
}

// The patches are gathered, and then are the channels of a convolution with one tap.
void import_deform_conv(Import& import) {
  const Formula f(import);
  Value* image = import.input(0);
  Value* weights = import.input(1);
  check_floats(image, "the input");
  check_same_type(image, import.input(2), "the offsets");
  check_same_type(image, import.optional_input(4), "the mask");
  const ops::DeformationSpec spec = {
      dilated_window(import.attributes, deformed_kernel(import.attributes, weights->type)),
      import.attributes.integer("group", 1), import.attributes.integer("offset_group", 1)};
  Value* patches =
      import.add(deformed_patches_op(spec),
                 {to_channels_last(import, image), import.input(2), import.optional_input(4)});
  Ints pointwise = {0, -1};
  pointwise.resize(spec.window.kernel.size() + 2, 1);
  import.set_output(
      0, f("Conv",
           {to_channels_first(import, patches),
            f.reshape(to_channels_last(import, weights), pointwise), import.optional_input(3)},
           {{ "group",
              spec.groups }}));
}

void import_max_unpool(Import& import) {
  Attributes& attributes = import.attributes;
  check_numbers(import.input(0), "the input");
  check_type(import.input(1), {DType::s64}, "the indices");
  check_index_type(import.optional_input(2), "the output's shape");
  import.emit(unpool_op({attributes.get<Ints>("kernel_shape"),
                         attributes.integers("strides"),
                         {},
                         attributes.integers("pads")}),
              {import.input(0), import.input(1), import.optional_input(2)});
}

void import_affine_grid(Import& import) {
  check_floats(import.input(0), "the matrices");
  check_index_type(import.input(1), "the size");
  import.emit(affine_grid_op(import.attributes.flag("align_corners")),
              {import.input(0), import.input(1)});
}

}  // namespace

std::vector<Operator> patch_operators() {
  return {
      {"", "AffineGrid", import_affine_grid},
      {"", "Col2Im", import_col2im},
      {"", "DeformConv", import_deform_conv},
      {"", "MaxUnpool", import_max_unpool},
  };
}

}  // namespace lowbit::onnx
