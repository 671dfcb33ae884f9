#include "base/entry_point.h"

#include <new>
#include <stdexcept>

namespace lowbit {

Error caught_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorCode::limit_exceeded, "out of memory"};
  } catch (const std::length_error&) {
    return {ErrorCode::limit_exceeded, "out of memory"};
  }
}

}  // namespace lowbit
