#include "module.h"

#include <unistd.h>

namespace lowbit::python {

nb::str to_str(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

// Before 3.14, an exiting Python ends a thread that asks for the GIL by unwinding its stack, which
// would abort the process here. The thread waits for the exit instead, as in later versions.
ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    for (;;) pause();
  }
}

}  // namespace lowbit::python

NB_MODULE(_core, module) {
  using namespace lowbit::python;
  // Objects that a program still holds when it exits are no fault of ours to print.
  nb::set_leak_warnings(false);
  translate_errors();
  bind_cpu(module);
  bind_session(module);
  bind_builder(module);
  bind_language_model(module);
  bind_external_data(module);
  bind_tensors(module);
  bind_operators(module);
  bind_embedding_bag(module);
  bind_calibration(module);
  bind_openmp(module);
  bind_recurrent(module);
  bind_fingerprints(module);
}
