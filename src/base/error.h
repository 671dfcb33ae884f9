// Building and throwing error messages.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "lowbit/error.h"

namespace lowbit {

void append_text(std::string& out, std::string_view text);
void append_text(std::string& out, double value);
/// Writes a shape or a list of axes as "[1, 3, 224]".
void append_text(std::string& out, std::span<const int64_t> values);

template <typename T>
std::enable_if_t<std::is_integral_v<T>> append_text(std::string& out, T value) {
  out += std::to_string(value);
}

/// Joins strings, numbers, shapes, and any type with an `append_text` of its own.
template <typename... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (append_text(out, parts), ...);
  return out;
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, text(parts...));
}

/// Throws `invalid_argument` unless `condition` holds.
template <typename... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(ErrorCode::invalid_argument, parts...);
}

/// Runs `body`, and puts `context` and a colon in front of the message of any Error from it.
template <typename Body>
decltype(auto) with_context(std::string_view context, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.code(), context, ": ", error.what());
  }
}

}  // namespace lowbit
