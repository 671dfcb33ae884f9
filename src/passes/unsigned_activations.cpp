// Changes s8 activations to u8, which the integer kernels read without a conversion. Adding 128 to
// the elements and to their zero point changes no real value.
//
// A node that only copies elements needs one type for its inputs and output, so the values that
// such nodes connect must change together. A group changes only if every other node that touches it
// has an encoding on that edge, whose zero point can be adjusted.
#include "graph/traits.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

size_t moved_inputs(const Node* node) {
  const auto* moves = node ? node->trait<MovesData>() : nullptr;
  return moves ? moves->moved_inputs(*node) : 0;
}

// Returns the group of `first`, or nothing if it must stay as it is.
std::vector<Value*> convertible_group(Value& first, std::vector<bool>& seen) {
  std::vector<Value*> group;
  const auto add = [&](Value& value) {
    if (!seen[value.id]) group.push_back(&value);
    seen[value.id] = true;
  };
  bool is_convertible = true;
  add(first);
  for (size_t next = 0; next < group.size();) {  // The group grows meanwhile.
    const Value& value = *group[next++];
    const size_t sources = moved_inputs(value.producer);
    for (size_t i = 0; i < sources; ++i) add(*value.producer->input(i));
    is_convertible &= sources > 0 || (value.producer && value.producer->output_encoding);
    for (const auto [reader, input] : value.uses) {
      const bool is_moved = input < moved_inputs(reader);
      if (is_moved) add(reader->output());
      is_convertible &= is_moved || reader->input_encoding(input).has_value();
    }
  }
  return is_convertible ? group : std::vector<Value*>();
}

std::optional<Encoding> as_unsigned(std::optional<Encoding> encoding) {
  if (!encoding) return {};
  return Encoding{DType::u8, encoding->scale, encoding->zero_point + 128};
}

void make_unsigned(Value& value) {
  value.type.dtype = DType::u8;
  value.producer->output_encoding = as_unsigned(value.producer->output_encoding);
  for (const auto [reader, input] : std::vector(value.uses)) {
    reader->set_input(input, &value, as_unsigned(reader->input_encoding(input)));
  }
}

}  // namespace

void prefer_unsigned(Graph& graph) {
  std::vector<bool> seen(graph.value_count());
  graph.for_each([&](Node& node) {
    if (node.output().type.dtype != DType::s8) return;
    for (Value* value : convertible_group(node.output(), seen)) make_unsigned(*value);
  });
}

}  // namespace lowbit::passes
