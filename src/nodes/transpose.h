// Transposes, and the channels-last form in which convolutions and pools run.
#pragma once

#include "nodes/import.h"

namespace lowbit::nodes {

NewOp transpose_op(AxisOrder order);

/// For an order that depends on the input's rank, which may be unknown until the model runs.
using OrderRule = std::function<AxisOrder(size_t rank)>;
NewOp transpose_by(OrderRule rule);

AxisOrder identity_order(size_t rank);

/// The order that turns [batch, spatial..., channels] into ONNX's [batch, channels, spatial...].
AxisOrder channels_first_order(size_t rank);

/// Both work for any rank. The layout pass cancels the pairs that meet.
Value* to_channels_last(Import& import, Value* value);
Value* to_channels_first(Import& import, Value* value);

}  // namespace lowbit::nodes
