// What the operators that work along axes share.
#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

Shape reduced_shape(const Shape& input, const std::vector<bool>& reduced, bool keep_dims);

/// The order of the axes that remain once `dropped`, which count from 0, are gone; renumbered.
AxisOrder order_without(const AxisOrder& order, const Ints& dropped);

}  // namespace lowbit::nodes
