// What the public functions share, so that callers see no exception of lowbit's but `Error`.
#pragma once

#include <exception>

#include "base/error.h"

namespace lowbit {

/// The exception that is being handled; `limit_exceeded` for the standard library's lack of memory.
/// Throws any other again, since it comes from the caller's own code.
Error caught_error();

/// `with_context` for a public function: a lack of memory is reported under `name` too.
template <typename Body>
decltype(auto) entry_point(std::string_view name, const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    const Error error = caught_error();
    fail(error.code(), name, ": ", error.what());
  }
}

}  // namespace lowbit
