#include "module.h"

NB_MODULE(_core, module) {
  using namespace lowbit::python;
  // Objects that a program still holds when it exits are no fault of ours to print.
  nb::set_leak_warnings(false);
  translate_errors();
  bind_cpu(module);
  bind_session(module);
  bind_tensors(module);
  bind_weights(module);
  bind_operators(module);
  bind_calibration(module);
}
