// A decoder's attention layer with its rotation and its key-value cache, as one node.
#pragma once

#include "nodes/checks.h"
#include "ops/attention/grouped_query.h"

namespace lowbit::nodes {

/// Its inputs are those of `ops::GroupedQueryInput`. Its outputs are the result, the present keys,
/// the present values, and perhaps the spec's extra one.
NewOp grouped_query_attention_op(const ops::GroupedQuerySpec& spec);

/// Null unless `node` is such a layer.
const ops::GroupedQuerySpec* grouped_query_spec(const Node* node);

}  // namespace lowbit::nodes
