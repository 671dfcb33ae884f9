// The boundary of the C API, where exceptions become statuses.
#pragma once

#include "base/error.h"
#include "lowbit/lowbit.h"

namespace lowbit::capi {

/// The status of the exception being handled. Keeps its message for `lowbit_last_error`.
lowbit_status report_exception(const char* function) noexcept;

/// The body of every C function that can fail.
template <typename Body>
lowbit_status guarded(const char* function, const Body& body) noexcept {
  try {
    body();
    return LOWBIT_OK;
  } catch (...) {
    return report_exception(function);
  }
}

/// `guarded`, for a function whose last parameter gets a new handle to what `make` returns.
template <typename Handle, typename Make>
lowbit_status create(const char* function, Handle** result, const Make& make) noexcept {
  return guarded(function, [&] {
    require(result != nullptr, "the pointer for the result is null");
    *result = nullptr;
    *result = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new): `guarded` does.
  });
}

}  // namespace lowbit::capi
