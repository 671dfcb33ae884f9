// Choosing a back end at run time.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/table.h"

namespace lowbit::kernels {

/// The back ends that this CPU can run, slowest first.
std::vector<const Table*> available();

/// The fastest available back end that is not above `cap`; any, if `cap` is empty. Throws if `cap`
/// names no back end.
const Table& best_up_to(std::string_view cap);

/// `best_up_to` the environment's `LOWBIT_ISA`, read once.
const Table& active();

}  // namespace lowbit::kernels
