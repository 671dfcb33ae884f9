// The parts of the extension module `lowbit._core`: one source file, and one function, for each.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace lowbit::python {

namespace nb = nanobind;

/// Makes every lowbit::Error surface as the class of its code in `lowbit._errors`.
void translate_errors();
void bind_cpu(nb::module_& module);
void bind_session(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_language_model(nb::module_& module);
void bind_external_data(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_embedding_bag(nb::module_& module);
void bind_calibration(nb::module_& module);
void bind_openmp(nb::module_& module);
void bind_recurrent(nb::module_& module);
void bind_fingerprints(nb::module_& module);

/// Text that may come from a model or a path; bytes that are not UTF-8 are shown as escapes.
nb::str to_str(std::string_view text);

/// Releases the GIL while it lives. Unlike nanobind's guard, it lets a program exit while a daemon
/// thread is inside.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

template <typename Body>
auto without_gil(const Body& body) {
  const ReleasedGil released;
  return body();
}

}  // namespace lowbit::python
