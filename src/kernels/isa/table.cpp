// Gathers the families of the back end being compiled.
#include "kernels/table.h"

namespace lowbit::kernels::LOWBIT_ISA {

#define LOWBIT_IMPORT_FAMILY(Type, name) extern const Type name;
LOWBIT_KERNEL_FAMILIES(LOWBIT_IMPORT_FAMILY)

#define LOWBIT_LIST_FAMILY(Type, name) name,
extern const Table table;
constinit const Table table = {LOWBIT_ISA_NAME, LOWBIT_KERNEL_FAMILIES(LOWBIT_LIST_FAMILY)};

}  // namespace lowbit::kernels::LOWBIT_ISA
