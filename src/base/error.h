// Building and throwing error messages. Each check only lists its parts; one function joins them,
// so that hundreds of checks cost little code and little time to compile.
#pragma once

#include <cstdint>
#include <initializer_list>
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

/// Refers to a string, a number, a shape, or a value of any type with an `append_text` of its own.
struct TextPart {
  explicit TextPart(const char* literal) : value(literal) {}
  template <typename T>
  explicit TextPart(const T& part)
      : value(static_cast<const void*>(&part)), append([](std::string& out, const void* address) {
          append_text(out, *static_cast<const T*>(address));
        }) {}

  const void* value;
  void (*append)(std::string& out, const void* value) = nullptr;  ///< Null for a C string.
};

std::string joined_text(std::initializer_list<TextPart> parts);
[[noreturn, gnu::cold]] void throw_error(ErrorCode code, std::initializer_list<TextPart> parts);

template <typename... Parts>
std::string text(const Parts&... parts) {
  return joined_text({TextPart(parts)...});
}

template <typename... Parts>
[[noreturn, gnu::cold]] void fail(ErrorCode code, const Parts&... parts) {
  throw_error(code, {TextPart(parts)...});
}

/// Throws `invalid_argument` unless `condition` holds.
template <typename... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw_error(ErrorCode::invalid_argument, {TextPart(parts)...});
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
