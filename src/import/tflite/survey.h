// A first look at all the subgraphs that an entry point can reach.
#pragma once

#include <set>

#include "import/tflite/schema.h"

namespace lowbit::tflite {

/// The resource variables that a run may change. The others are constants.
struct AssignedVariables {
  std::set<std::string> names;
  bool may_be_any = false;

  bool contains(const std::string& name) const { return may_be_any || names.contains(name); }
};

/// Throws `unsupported`, with a list of all that lowbit lacks, if there is any.
AssignedVariables survey(File& file, int64_t entry_subgraph);

/// The variable that a VAR_HANDLE operator names.
std::string variable_name(const OperatorInfo& handle);

}  // namespace lowbit::tflite
