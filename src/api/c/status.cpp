#include "api/c/status.h"

#include <array>
#include <cstdio>
#include <cstring>
#include <new>
#include <stdexcept>

#include "lowbit/cpu.h"

namespace lowbit::capi {
namespace {

// Not a string: reporting must work when memory has run out, and in a thread's last destructors.
thread_local std::array<char, 4096> last_error = {};

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

lowbit_status report(lowbit_status status, const char* function, const char* cause) {
  const int length = std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, cause);
  if (static_cast<size_t>(length) >= last_error.size()) {
    size_t end = last_error.size() - sizeof "...";
    while (continues_character(last_error[end])) --end;
    std::memcpy(&last_error[end], "...", sizeof "...");
  }
  return status;
}

lowbit_status status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
      return LOWBIT_ERROR_INVALID_ARGUMENT;
    case ErrorCode::invalid_model:
      return LOWBIT_ERROR_INVALID_MODEL;
    case ErrorCode::unsupported:
      return LOWBIT_ERROR_UNSUPPORTED;
    case ErrorCode::io:
      return LOWBIT_ERROR_IO;
    case ErrorCode::limit_exceeded:
      return LOWBIT_ERROR_LIMIT_EXCEEDED;
    case ErrorCode::cancelled:
      return LOWBIT_ERROR_CANCELLED;
  }
  return LOWBIT_ERROR_INTERNAL;
}

}  // namespace

lowbit_status report_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(status_of(error.code()), function, error.what());
  } catch (const std::bad_alloc&) {
    return report(LOWBIT_ERROR_LIMIT_EXCEEDED, function, "out of memory");
  } catch (const std::length_error&) {
    return report(LOWBIT_ERROR_LIMIT_EXCEEDED, function, "out of memory");
  } catch (const std::exception& error) {
    return report(LOWBIT_ERROR_INTERNAL, function, error.what());
  } catch (...) {
    return report(LOWBIT_ERROR_INTERNAL, function, "an exception of unknown type");
  }
}

}  // namespace lowbit::capi

const char* lowbit_last_error() { return lowbit::capi::last_error.data(); }

const char* lowbit_version() { return lowbit::version(); }
