#include "graph/attributes.h"

namespace lowbit::graph {

void Attributes::add(std::string_view name, Attribute value) {
  entries_.push_back({std::string(name), std::move(value)});
}

const Attribute* Attributes::read(std::string_view name) {
  for (Entry& entry : entries_) {
    if (entry.name != name) continue;
    entry.was_read = true;
    return &entry.value;
  }
  return nullptr;
}

void Attributes::check_all_read() const {
  for (const Entry& entry : entries_) {
    if (entry.was_read) continue;
    for (const Entry& other : entries_) {
      require(&other == &entry || other.name != entry.name, "the attribute \"", entry.name,
              "\" is given twice");
    }
    fail(ErrorCode::unsupported, "the attribute \"", entry.name, "\" is not supported");
  }
}

}  // namespace lowbit::graph
