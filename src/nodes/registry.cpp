#include <map>

#include "nodes/import.h"

namespace lowbit::nodes {

#define OPERATOR(domain, name, importer) void importer(Import&);
#include "nodes/operators.inc"
#undef OPERATOR

Importer find_importer(std::string_view domain, std::string_view op) {
  static const std::map<std::pair<std::string_view, std::string_view>, Importer> importers = {
#define OPERATOR(domain, name, importer) {{domain, name}, importer},
#include "nodes/operators.inc"
#undef OPERATOR
  };
  const auto found = importers.find({domain, op});
  return found == importers.end() ? nullptr : found->second;
}

}  // namespace lowbit::nodes
