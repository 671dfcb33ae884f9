// Gathers the families of the back end being compiled.
#include "kernels/table.h"

#define LOWBIT_IMPORT_FAMILY(Type, name) extern const Type name;
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name being declared.
#define LOWBIT_OWN_FAMILY(name) extern decltype(LOWBIT_SHARED_ISA::name) name;
#define LOWBIT_LIST_FAMILY(Type, name) name,

namespace lowbit::kernels::LOWBIT_SHARED_ISA {
LOWBIT_KERNEL_FAMILIES(LOWBIT_IMPORT_FAMILY)
}  // namespace lowbit::kernels::LOWBIT_SHARED_ISA

namespace lowbit::kernels::LOWBIT_ISA {

// The families with a dot product are always this back end's own, and hide the shared ones.
using namespace LOWBIT_SHARED_ISA;
#include "kernels/dot_families.inc"

extern const Table table;
constinit const Table table = {LOWBIT_ISA_NAME, LOWBIT_KERNEL_FAMILIES(LOWBIT_LIST_FAMILY)};

}  // namespace lowbit::kernels::LOWBIT_ISA
