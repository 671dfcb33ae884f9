// The quantizer's rounding of weights.
#include "arrays.h"
#include "calibration/block_rounding.h"

namespace lowbit::python {

void bind_weights(nb::module_& module) {
  module.def("round_blocks", [](nb::handle array, int bits, int64_t block_size, bool searches) {
    const Tensor weights = tensor_from_array(array, "the weights");
    const calibration::RoundedBlocks rounded = without_gil([&] {
      return calibration::round_blocks(weights, {bits, block_size, searches});
    });
    return nb::make_tuple(to_numpy(rounded.levels), to_numpy(rounded.scales));
  });
}

}  // namespace lowbit::python
