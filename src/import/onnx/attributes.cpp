#include "import/onnx/attributes.h"

#include <algorithm>

namespace lowbit::onnx {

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

size_t Attributes::place_among(std::string_view name,
                               std::initializer_list<std::string_view> names) {
  const std::optional<std::string> value = find<std::string>(name);
  if (!value) return 0;
  const auto* found = std::find(names.begin(), names.end(), *value);
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  std::string list;
  for (const std::string_view each : names) list += text(list.empty() ? "" : ", ", each);
  fail(ErrorCode::invalid_argument, name, " is \"", *value, "\", but must be one of: ", list);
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

}  // namespace lowbit::onnx
