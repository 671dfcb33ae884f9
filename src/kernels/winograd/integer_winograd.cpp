#include "kernels/winograd/integer_transforms.h"
#include "kernels/winograd/winograd.h"

namespace lowbit::kernels {

LOWBIT_DEFINE_KERNELS(WinogradKernels, integer_winograd) = {
    .two = {transform_input<4>, transform_output<4>},
    .four = {transform_input<6>, transform_output<6>},
};

}  // namespace lowbit::kernels
