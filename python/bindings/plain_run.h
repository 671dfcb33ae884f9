// The usual call of a session, which needs none of Python's conversions.
#pragma once

#include "lowbit/session.h"
#include "module.h"

namespace lowbit::python {

/// An array, a list of them, or None.
nb::object from_result(const Tensor& result);

/// Takes a dict of NumPy arrays of the declared ranks, and None or a list of names. For any other
/// arguments it returns None, and has then done nothing.
///
/// `blanks` is empty, or has an array in the declared shape of each output. Filling copies of those
/// is quicker than wrapping new tensors. It is emptied if a declared shape proves wrong.
nb::object run_plain(const Session& session, nb::handle arrays, nb::handle output_names,
                     nb::list blanks, bool handles_signals);

}  // namespace lowbit::python
