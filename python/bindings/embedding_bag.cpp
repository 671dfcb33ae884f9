// The core of lowbit/_embedding_bag.py.
#include "lowbit/embedding_bag.h"

#include <nanobind/stl/optional.h>

#include "arrays.h"
#include "operands.h"

namespace lowbit::python {
namespace {

void make_bag(EmbeddingBag* self, nb::handle table, uint8_t mode, int bits,
              bool include_last_offset, std::optional<int64_t> padding_index, nb::handle remapping,
              nb::handle output) {
  new (self) EmbeddingBag(
      to_input(table, "the table"),
      {static_cast<Reduce>(mode), bits, include_last_offset, padding_index,
       to_optional_input(remapping, "the remapping"), dtype_from_numpy(output, "the output")});
}

nb::object call_bag(const EmbeddingBag& self, nb::handle indices, nb::handle offsets,
                    nb::handle weights, nb::handle out, ThreadPool* pool) {
  const Bags bags = {to_input(indices, "the indices"), to_optional_input(offsets, "the offsets"),
                     to_optional_input(weights, "the weights")};
  if (out.is_none()) return to_numpy(without_gil([&] { return self(bags, executor_of(pool)); }));
  const Tensor output = to_output(out);
  without_gil([&] { self.run(bags, output, executor_of(pool)); });
  return nb::borrow(out);
}

template <auto Convert>
nb::object convert_table(nb::handle table, int bits, ThreadPool* pool) {
  const Tensor given = to_input(table, "the table");
  return to_numpy(without_gil([&] { return Convert(given, bits, executor_of(pool)); }));
}

}  // namespace

void bind_embedding_bag(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<EmbeddingBag>(module, "EmbeddingBag")
      .def("__init__", make_bag, any, nb::arg(), nb::arg(), nb::arg(), any, any, any)
      .def("columns", &EmbeddingBag::columns)
      .def("call", call_bag, any, any, any, any, any);
  module.def("pack_embeddings", convert_table<pack_embeddings>, any, nb::arg(), any);
  module.def("unpack_embeddings", convert_table<unpack_embeddings>, any, nb::arg(), any);
}

}  // namespace lowbit::python
