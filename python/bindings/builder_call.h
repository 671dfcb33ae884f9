// The arguments of one call of the graph builder, as lowbit/_builder hands them over.
#pragma once

#include "lowbit/graph_builder.h"
#include "module.h"

namespace lowbit::python {

/// Operands by position, and options by name. Python has checked and converted both.
class BuilderCall {
 public:
  BuilderCall(std::vector<Value> operands, nb::dict options)
      : operands_(std::move(operands)), options_(std::move(options)) {}

  Value operator[](size_t index) const { return operands_.at(index); }
  std::vector<Value> operands(size_t first = 0, size_t last = SIZE_MAX) const;

  nb::object option(const char* name) const { return options_[name]; }
  int64_t integer(const char* name) const;
  double number(const char* name) const;
  bool flag(const char* name) const { return integer(name) != 0; }
  std::optional<float> optional_number(const char* name) const;
  Shape integers(const char* name) const;
  std::string string(const char* name) const;
  /// The enumerator at the place that the option's string has among `names`.
  template <typename Enum>
  Enum choice(const char* name, std::string_view names) const {
    return static_cast<Enum>(place_among(name, names));
  }

 private:
  size_t place_among(const char* name, std::string_view names) const;

  std::vector<Value> operands_;
  nb::dict options_;
};

/// Calls the method of this name.
std::vector<Value> call_builder(GraphBuilder& g, std::string_view method, const BuilderCall& call);

}  // namespace lowbit::python
