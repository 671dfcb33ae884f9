#include "module.h"

NB_MODULE(_core, module) {
  using namespace lowbit::python;
  translate_errors();
  bind_cpu(module);
  bind_session(module);
  bind_tensors(module);
  bind_operators(module);
}
