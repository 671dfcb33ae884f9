// Writing an operator as other operators of ONNX's default domain, as they are in opset 21.
#pragma once

#include <initializer_list>
#include <utility>

#include "import/onnx/import.h"

namespace lowbit::onnx {

class Formula {
 public:
  using AttributeList = std::initializer_list<std::pair<std::string_view, Attribute>>;

  explicit Formula(Import& import) : import_(import) {}

  /// Adds the nodes of `op` and returns its first output.
  Value* operator()(std::string_view op, std::vector<Value*> inputs,
                    AttributeList attributes = {}) const;

  /// A constant of the type of `like`.
  Value* scalar(const Value* like, double value) const;
  Value* list(const Ints& values) const;
  /// The size of one axis, as a list.
  Value* size(Value* value, int64_t axis) const;

  Value* reshape(Value* value, const Ints& shape) const;
  /// The elements as a vector.
  Value* flat(Value* value) const;
  Value* slice(Value* value, int64_t axis, int64_t begin, int64_t end) const;
  /// One index of an axis, which the result lacks.
  Value* pick(Value* value, int64_t axis, int64_t index) const;
  Value* concat(std::vector<Value*> values, int64_t axis) const;
  /// `a + b`, or `a` if `b` is null.
  Value* plus(Value* a, Value* b) const;

 private:
  Import& import_;
};

}  // namespace lowbit::onnx
