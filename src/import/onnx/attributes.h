// A node's attributes. Reading one marks it, so that none can be ignored in silence.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "graph/tensor_type.h"

namespace lowbit::onnx {

using graph::Ints;
using Strings = std::vector<std::string>;

class Subgraph;

/// `std::monostate` stands for a kind that no operator reads.
using Attribute =
    std::variant<std::monostate, int64_t, float, std::string, Ints, std::vector<float>, Strings,
                 Tensor, graph::TensorType, const Subgraph*>;

class Attributes {
 public:
  void add(std::string_view name, Attribute value);

  /// Throws if the attribute is there with another type.
  template <typename T>
  std::optional<T> find(std::string_view name) {
    const Attribute* attribute = read(name);
    if (attribute == nullptr) return {};
    require(std::holds_alternative<T>(*attribute), "the attribute \"", name,
            "\" has the wrong type");
    return std::get<T>(*attribute);
  }

  template <typename T>
  T get(std::string_view name) {
    std::optional<T> value = find<T>(name);
    require(value.has_value(), "the attribute \"", name, "\" is missing");
    return *std::move(value);
  }

  int64_t integer(std::string_view name, int64_t fallback) {
    return find<int64_t>(name).value_or(fallback);
  }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  float real(std::string_view name, float fallback) { return find<float>(name).value_or(fallback); }
  /// Empty if the attribute is absent.
  Ints integers(std::string_view name) { return find<Ints>(name).value_or(Ints{}); }

  /// The place in `names` of a string, as a number or as an enumerator in that order; the first if
  /// the attribute is absent. Throws for any other string.
  template <typename Choice = size_t>
  Choice choice(std::string_view name, std::initializer_list<std::string_view> names) {
    return static_cast<Choice>(place_among(name, names));
  }

  /// For an attribute that cannot affect the result.
  void ignore(std::string_view name) { read(name); }

  /// Throws if an attribute was never read, or is given twice.
  void check_all_read() const;

 private:
  struct Entry {
    std::string name;
    Attribute value;
    bool was_read = false;
  };

  size_t place_among(std::string_view name, std::initializer_list<std::string_view> names);
  const Attribute* read(std::string_view name);

  std::vector<Entry> entries_;
};

}  // namespace lowbit::onnx
