// Doing the work on some weights only once, however many nodes read them and, with a cache on
// disk, however often the model is loaded.
#pragma once

#include <any>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "cache/steps.h"
#include "lowbit/tensor.h"
#include "ops/weight_buffer.h"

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

/// The results that `memoized` takes, as the tensors that a cache on disk holds.
template <typename Result>
struct AsTensors;

template <>
struct AsTensors<Tensor> {
  static std::vector<Tensor> split(const Tensor& tensor) { return {tensor}; }
  static Tensor join(std::span<const Tensor> parts) { return parts[0]; }
};

template <>
struct AsTensors<WeightBuffer> {
  static std::vector<Tensor> split(const WeightBuffer& buffer);
  static WeightBuffer join(std::span<const Tensor> parts);
};

Tensor tensor_of_bytes(std::span<const std::byte> bytes);

template <typename Number>
struct AsTensors<std::vector<Number>> {
  static_assert(std::is_trivially_copyable_v<Number>);

  static std::vector<Tensor> split(const std::vector<Number>& list) {
    return {tensor_of_bytes(std::as_bytes(std::span(list)))};
  }
  static std::vector<Number> join(std::span<const Tensor> parts) {
    const auto* first = static_cast<const Number*>(parts[0].raw_data());
    const size_t count = parts[0].byte_size() / sizeof(Number);
    return {first, first + count};
  }
};

/// Returns `make()`, or what it gave before for the same views and the same `recipe`, which must
/// name the work and state all else that its result depends on. A result that is a tensor may in
/// turn be a source. Only `make` should read the sources, so that a cache need not store them.
template <typename Make>
auto memoized(std::initializer_list<Tensor> sources, std::string_view recipe, const Make& make) {
  using Result = decltype(make());
  return std::any_cast<Result>(PackingMemo::find_or_make(sources, recipe, [&] {
    if (!cache::is_active()) return std::any(make());
    const auto split = [&] { return AsTensors<Result>::split(make()); };
    return std::any(AsTensors<Result>::join(cache::step(sources, recipe, split)));
  }));
}

/// A list of numbers as a part of a recipe.
template <typename T>
std::string_view recipe_part(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace lowbit::ops
