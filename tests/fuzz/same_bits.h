// The fuzzers' oracle: a result depends on neither the back end nor the number of threads.
#pragma once

#include <cstddef>
#include <string_view>

#include "lowbit/tensor.h"

namespace lowbit::fuzz {

/// Makes the library use this one of the CPU's back ends, counted round and round, from now on.
void use_backend(size_t index);

/// Prints the message and aborts, which libFuzzer records as a finding.
[[noreturn]] void report(std::string_view message);

/// Reports any difference in type, shape or bytes. A NaN may have any payload.
void expect_same(const Tensor& a, const Tensor& b, std::string_view what);

}  // namespace lowbit::fuzz
