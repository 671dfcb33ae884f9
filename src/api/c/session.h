#pragma once

#include "base/function_ref.h"
#include "lowbit/lowbit.h"
#include "lowbit/session.h"

namespace lowbit::capi {

/// The body of a C function that gives a new handle to the session that `make` returns.
lowbit_status create_session(const char* function, const lowbit_session_options* options,
                             lowbit_session** session,
                             FunctionRef<Session(const SessionOptions&)> make);

}  // namespace lowbit::capi
