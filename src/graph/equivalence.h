// Finding nodes that do the same as an earlier one, as in the layers of a transformer, so that they
// can be bound once.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace lowbit::graph {

/// An operator that holds no weights.
struct Comparable {
  /// Whether `other`, of the same class, is equal in every field.
  virtual bool equals(const Op& other) const = 0;
};

class EquivalenceFinder {
 public:
  /// The number of an earlier node whose binder gives the same steps as this one's, which is
  /// prepared from `values`. If there is none, the node is remembered under `number`.
  std::optional<size_t> find(const Node& node, const Values& values, size_t number);

 private:
  struct Original {
    const Op* op;
    size_t number;
  };

  std::map<std::string, std::vector<Original>> originals_;
};

}  // namespace lowbit::graph
