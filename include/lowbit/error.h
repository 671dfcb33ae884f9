#pragma once

#include <stdexcept>
#include <string>

#include "lowbit/export.h"

namespace lowbit {

enum class ErrorCode {
  invalid_argument = 1,  ///< A tensor, an option or an input is not what the call needs.
  invalid_model,         ///< The model is damaged or breaks the ONNX specification.
  unsupported,           ///< Valid, but lowbit does not implement it.
  io,                    ///< A file could not be read.
  limit_exceeded,        ///< A size overflows, or memory or another limit ran out.
  cancelled,             ///< The caller stopped the run.
};

/// What lowbit throws, unless so little memory is left that `std::bad_alloc` comes first. The
/// message names the cause and what was expected.
class LOWBIT_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace lowbit
