#include <exception>

#include "lowbit/error.h"
#include "module.h"

namespace lowbit::python {
namespace {

const char* class_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
      return "InvalidArgumentError";
    case ErrorCode::invalid_model:
      return "InvalidModelError";
    case ErrorCode::unsupported:
      return "UnsupportedError";
    case ErrorCode::io:
      return "FileError";
    case ErrorCode::limit_exceeded:
      return "LimitExceededError";
    case ErrorCode::cancelled:
      return "CancelledError";
  }
  return "Error";
}

}  // namespace

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const nb::object type = nb::module_::import_("lowbit._errors").attr(class_name(error.code()));
      PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
    }
  });
}

}  // namespace lowbit::python
