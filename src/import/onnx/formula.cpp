#include "import/onnx/formula.h"

namespace lowbit::onnx {

Value* Formula::operator()(std::string_view op, std::vector<Value*> inputs,
                           AttributeList attributes) const {
  constexpr int64_t kOpset = 21;
  Import part = import_.part(op, kOpset, std::move(inputs));
  for (const auto& [name, value] : attributes) part.attributes.add(name, value);
  find_operator("", op)->import(part);
  return part.finish()[0];
}

Value* Formula::scalar(const Value* like, double value) const {
  return scalar_like(import_, like, value);
}

Value* Formula::list(const Ints& values) const { return list_of(import_, values); }

Value* Formula::size(Value* value, int64_t axis) const {
  return (*this)("Gather", {(*this)("Shape", {value}), list({axis})});
}

Value* Formula::reshape(Value* value, const Ints& shape) const {
  return (*this)("Reshape", {value, list(shape)});
}

Value* Formula::flat(Value* value) const {
  return value->type.has_rank(1) ? value : reshape(value, {-1});
}

Value* Formula::slice(Value* value, int64_t axis, int64_t begin, int64_t end) const {
  return (*this)("Slice", {value, list({begin}), list({end}), list({axis})});
}

Value* Formula::pick(Value* value, int64_t axis, int64_t index) const {
  Value* position = import_.constant(ops::filled(DType::s64, {}, static_cast<double>(index)));
  return (*this)("Gather", {value, position}, {{"axis", axis}});
}

Value* Formula::concat(std::vector<Value*> values, int64_t axis) const {
  return (*this)("Concat", std::move(values), {{"axis", axis}});
}

Value* Formula::plus(Value* a, Value* b) const { return b ? (*this)("Add", {a, b}) : a; }

}  // namespace lowbit::onnx
