#include "base/guest_threads.h"

#include <utility>

namespace lowbit {
namespace {

thread_local Workers* current_guests = nullptr;

}  // namespace

void GuestThreads::host(const std::function<void()>& body) {
  Workers* const outer = std::exchange(current_guests, &workers_);
  const auto end = [&] {
    current_guests = outer;
    is_over_ = true;
  };
  try {
    body();
  } catch (...) {
    end();
    throw;
  }
  end();
}

Workers* GuestThreads::of_this_thread() noexcept { return current_guests; }

}  // namespace lowbit
