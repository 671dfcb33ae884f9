// Runs a call on the threads of an OpenMP runtime that the process has loaded, for lowbit.torch.
// The whole call is one parallel region, since starting one costs more than a short loop takes.
#include <cstdint>
#include <exception>

#include "base/guest_threads.h"
#include "module.h"

namespace lowbit::python {
namespace {

using namespace nb::literals;

// GCC's entry points, which the runtimes of LLVM and Intel also have.
using Parallel = void (*)(void (*body)(void*), void* context, unsigned threads, unsigned flags);
using ThreadNumber = int (*)();

struct Region {
  GuestThreads guests;
  ThreadNumber thread_number;
  std::function<void()> body;
  std::exception_ptr error;
};

// Thread 0 is the caller, which holds the GIL.
void enter_region(void* context) {
  Region& region = *static_cast<Region*>(context);
  if (const int number = region.thread_number(); number > 0) {
    region.guests.serve(number - 1);
    return;
  }
  try {
    region.guests.host(region.body);
  } catch (...) {
    region.error = std::current_exception();
  }
}

nb::object call_on_openmp(uintptr_t parallel, uintptr_t thread_number, unsigned threads,
                          const nb::callable& call) {
  nb::object result;
  Region region;
  // NOLINTBEGIN(performance-no-int-to-ptr): ctypes found the functions.
  region.thread_number = reinterpret_cast<ThreadNumber>(thread_number);
  region.body = [&] { result = call(); };
  reinterpret_cast<Parallel>(parallel)(enter_region, &region, threads, 0);
  // NOLINTEND(performance-no-int-to-ptr)
  if (region.error) std::rethrow_exception(region.error);
  return result;
}

}  // namespace

void bind_openmp(nb::module_& module) {
  module.def("call_on_openmp", call_on_openmp, "parallel"_a, "thread_number"_a, "threads"_a,
             "call"_a);
}

}  // namespace lowbit::python
