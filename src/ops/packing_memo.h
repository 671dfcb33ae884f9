// Doing the work on some weights only once, however many nodes read them.
#pragma once

#include <any>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "lowbit/tensor.h"

namespace lowbit::ops {

/// While it lives, `memoized` remembers on this thread what was made from the memo's constants. It
/// keeps them and those results alive, so that an address always stands for the same elements.
class PackingMemo {
 public:
  PackingMemo();
  PackingMemo(const PackingMemo&) = delete;
  PackingMemo& operator=(const PackingMemo&) = delete;
  ~PackingMemo();

  /// `constant` owns its memory, and is never written again.
  void add_constant(const Tensor& constant);

  /// For `memoized`.
  static std::any find_or_make(std::initializer_list<Tensor> sources, std::string_view recipe,
                               const std::function<std::any()>& make);

 private:
  bool holds(const Tensor& view) const;

  std::map<uintptr_t, Tensor> constants_;  // By their first address.
  std::map<std::string, std::any> results_;
  PackingMemo* outer_;
};

/// Returns `make()`, or what it gave before for the same views and the same `recipe`, which must
/// name the work and state all else that its result depends on. A result that is a tensor may in
/// turn be a source.
template <typename Make>
auto memoized(std::initializer_list<Tensor> sources, std::string_view recipe, const Make& make) {
  return std::any_cast<decltype(make())>(
      PackingMemo::find_or_make(sources, recipe, [&] { return std::any(make()); }));
}

/// A list of numbers as a part of a recipe.
template <typename T>
std::string_view recipe_part(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace lowbit::ops
