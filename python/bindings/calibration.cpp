// The observers and the rounding of lowbit/_quantizer. One object serves one thread at a time.
#include "arrays.h"
#include "calibration/block_rounding.h"
#include "calibration/histogram.h"
#include "calibration/rounding.h"
#include "operands.h"

namespace lowbit::python {
namespace {

using namespace nb::literals;
using calibration::Histogram;
using calibration::InputMoments;

void add_elements(Histogram& histogram, nb::handle array) {
  const Tensor elements = to_input(array).contiguous();
  without_gil([&] {
    histogram.add({elements.data<float>(), static_cast<size_t>(elements.size())});
  });
}

nb::tuple best_encoding(const Histogram& histogram, bool symmetric) {
  const Encoding encoding = histogram.best_encoding(symmetric);
  return nb::make_tuple(numpy_name(encoding.type), encoding.scale, encoding.zero_point);
}

void add_rows(InputMoments& moments, nb::handle array, ThreadPool& pool) {
  const Tensor rows = to_input(array);
  without_gil([&] { moments.add(rows, pool); });
}

nb::object round_weights(const InputMoments& moments, nb::handle weights, nb::handle scales,
                         bool centred, ThreadPool& pool) {
  const Tensor matrices = to_input(weights, "the weights");
  const Tensor steps = to_input(scales, "the scales");
  return to_numpy(without_gil([&] { return moments.round(matrices, steps, centred, pool); }));
}

nb::tuple round_blocks(nb::handle array, int bits, int64_t block_size, bool searches) {
  const Tensor weights = to_input(array, "the weights");
  const calibration::RoundedBlocks rounded = without_gil([&] {
    return calibration::round_blocks(weights, {bits, block_size, searches});
  });
  return nb::make_tuple(to_numpy(rounded.levels), to_numpy(rounded.scales));
}

}  // namespace

void bind_calibration(nb::module_& module) {
  nb::class_<Histogram>(module, "Histogram")
      .def(nb::init<>())
      .def("add", add_elements, "elements"_a)
      .def("best_encoding", best_encoding, "symmetric"_a);
  nb::class_<InputMoments>(module, "InputMoments")
      .def(nb::init<int64_t, int64_t>(), "groups"_a, "columns"_a)
      .def("add", add_rows, "rows"_a, "pool"_a)
      .def("means", [](const InputMoments& self) { return to_numpy(self.means()); })
      .def("round", round_weights, "weights"_a, "scales"_a, "centred"_a, "pool"_a);
  module.def("round_blocks", round_blocks);
}

}  // namespace lowbit::python
