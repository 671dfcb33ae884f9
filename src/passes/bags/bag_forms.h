// The forms in which models write embedding bags.
#pragma once

#include <array>

#include "nodes/embedding/embedding.h"
#include "passes/bags/patterns.h"

namespace lowbit::passes {

/// What an embedding bag node is made from.
struct BagForm {
  ops::BagSpec spec = {.follows_models = true};
  std::array<Place, kBagZeroPoints + 1> inputs = {};
  int64_t columns = 0;
  MatrixReader read = {};
};

/// Fills in the indices and the table, if `rows` are rows of a matrix. That may be quantized in any
/// way that the quantizer writes. With `may_skip_rounding`, its values may then be cast to f16.
bool match_look_up(Place rows, bool may_skip_rounding, BagForm& bag);

/// The TorchScript exporter's form: a Loop that stacks each bag's result.
bool match_stacking_loop(Matcher& matcher, Place result, BagForm& bag);
/// That of torch.export: a Loop that collects them in a sequence, which is then joined.
bool match_collecting_loop(Matcher& matcher, Place result, BagForm& bag);

}  // namespace lowbit::passes
