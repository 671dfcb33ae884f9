#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <functional>

namespace lowbit::test {

inline bool holds_in_a_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(180);  // A deadlock ends as a failure.
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace lowbit::test
