// The tensors of a GGUF model, read into memory and handed out by name.
#pragma once

#include <map>
#include <optional>

#include "import/gguf/parts.h"
#include "ops/quantize/gguf_matrix.h"

namespace lowbit::gguf {

struct Weight {
  Tensor tensor;  ///< Floats, or the panels of `layout`.
  std::optional<ops::GgufLayout> layout = {};
};

class Weights {
 public:
  /// Reads them all. Quantized ones are packed as they are read, so that no second copy exists.
  Weights(const Parts& parts, Executor& executor);

  bool has(std::string_view name) const { return unused_.contains(name); }
  /// Each can be taken once.
  Weight take(std::string_view name);
  /// A tensor that nothing has taken would be a part of the model that does not run.
  void check_all_taken(std::string_view architecture) const;

 private:
  std::map<std::string, Weight, std::less<>> unused_;
};

}  // namespace lowbit::gguf
