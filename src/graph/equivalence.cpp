// Two nodes are equivalent if their operators compare equal and their inputs look the same. What a
// node can see of its inputs is written into a string, which serves as the key of a hash table.
#include "graph/equivalence.h"

#include <bit>
#include <typeinfo>

#include "tensor/dtype.h"

namespace lowbit::graph {
namespace {

constexpr size_t kMostValueBytes = 256;
// The most operators that are remembered under one key, which bounds the search.
constexpr size_t kMostOriginals = 8;

std::string described(const Encoding& encoding) {
  return text(encoding.type, " ", std::bit_cast<uint32_t>(encoding.scale), " ",
              encoding.zero_point);
}

// The key: the operator's class, and each input's type, encoding, shape and, if preparing needs it,
// value. Absent if such a value is too large to be worth comparing.
std::optional<std::string> described(const Node& node, const Values& values) {
  const Op& op = *node.op;
  std::string description =
      text(typeid(op).name(), " ", node.outputs().size(), " ", described(node.writes()));
  for (size_t i = 0; i < node.input_count(); ++i) {
    description += ';';
    if (node.input(i) == nullptr) continue;
    const std::optional<Shape>& shape = node.input_type(i).shape;
    description += text(described(node.reads(i)), shape ? text(*shape) : "?",
                        node.constant(i) ? "constant" : "");
    if (const Tensor* value = values[i]) {
      if (value->byte_size() > kMostValueBytes) return {};
      description +=
          text(value->shape(),
               std::string_view(static_cast<const char*>(value->raw_data()), value->byte_size()));
    }
  }
  return description;
}

}  // namespace

std::optional<size_t> EquivalenceFinder::find(const Node& node, const Values& values,
                                              size_t number) {
  const auto* trait = node.trait<Comparable>();
  const std::optional<std::string> description = trait ? described(node, values) : std::nullopt;
  if (!description) return {};
  std::vector<Original>& originals = originals_[*description];
  for (const Original& original : originals) {
    if (trait->equals(*original.op)) return original.number;
  }
  if (originals.size() < kMostOriginals) originals.push_back({node.op.get(), number});
  return {};
}

}  // namespace lowbit::graph
