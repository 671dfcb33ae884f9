#pragma once

#include <utility>

namespace lowbit {

template <typename Signature>
class FunctionRef;

/// A parameter that refers to a function object. It takes far less code than `std::function`.
template <typename Result, typename... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <typename Function>
  FunctionRef(const Function& function)
      : function_(&function), call_([](const void* held, Arguments... arguments) -> Result {
          return (*static_cast<const Function*>(held))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(function_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* function_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace lowbit
