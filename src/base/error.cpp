#include "base/error.h"

#include <array>
#include <cstdio>

namespace lowbit {

void append_text(std::string& out, std::string_view text) { out += text; }

void append_text(std::string& out, double value) {
  std::array<char, 32> digits{};
  const int length = std::snprintf(digits.data(), digits.size(), "%g", value);
  out.append(digits.data(), static_cast<size_t>(length));
}

void append_text(std::string& out, std::span<const int64_t> values) {
  out += '[';
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) out += ", ";
    out += std::to_string(values[i]);
  }
  out += ']';
}

std::string joined_text(std::initializer_list<TextPart> parts) {
  std::string out;
  for (const auto& [value, append] : parts) {
    if (append) {
      append(out, value);
    } else {
      out += static_cast<const char*>(value);
    }
  }
  return out;
}

void throw_error(ErrorCode code, std::initializer_list<TextPart> parts) {
  throw Error(code, joined_text(parts));
}

}  // namespace lowbit
