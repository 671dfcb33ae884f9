#include "import/onnx/external_data.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "import/onnx/model_file.h"
#include "import/onnx/payloads.h"

namespace lowbit::onnx {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::canonical(path, error);
  if (error) fail(ErrorCode::io, "cannot open the file: ", error.message());
  return result;
}

bool is_hidden(const fs::path& name) {
  return name.native().starts_with('.') && name.native() != ".";
}

// The cache has CACHE/models--OWNER--NAME/snapshots/COMMIT/FILE as a link into that repository's
// blobs/, whose entry may be a link into CACHE/blobs/, which all repositories share.
void add_hub_blobs(const fs::path& folder, std::vector<fs::path>& roots) {
  for (fs::path inner = folder; inner.has_relative_path(); inner = inner.parent_path()) {
    const fs::path repository = inner.parent_path();
    const std::string name = repository.filename().native();
    if (inner.filename() == "snapshots" &&
        (name.starts_with("models--") || name.starts_with("datasets--") ||
         name.starts_with("spaces--"))) {
      roots.push_back(repository / "blobs");
      roots.push_back(repository.parent_path() / "blobs");
    }
  }
}

void find_ranges(Bytes message, MessageKind kind, int depth, ExternalRanges& found) {
  constexpr size_t kMostFiles = 100'000;
  require(depth <= kDeepestMessage, "the messages are nested too deeply");
  if (kind != MessageKind::tensor) {
    for_each_field(message, [&](const Field& field) {
      const auto inner = toward_tensor(kind, field.number);
      if (inner) find_ranges(field.payload, *inner, depth + 1, found);
    });
  } else if (const auto range = external_range(message)) {
    found[std::string(range->location)].emplace_back(range->offset, range->size);
    if (found.size() > kMostFiles) {
      fail(ErrorCode::limit_exceeded, "the model names more than ", kMostFiles,
           " external data files");
    }
  }
}

}  // namespace

ExternalRanges external_ranges(const fs::path& model) {
  ExternalRanges found;
  try {
    find_ranges(ModelFile(model).bytes(), MessageKind::model, 0, found);
  } catch (const Error& error) {
    // Damage only ends the search: refusing such a model is the loader's job.
    if (error.code() == ErrorCode::io || error.code() == ErrorCode::limit_exceeded) throw;
  }
  return found;
}

void check_location(const fs::path& location) {
  const bool climbs = std::find(location.begin(), location.end(), "..") != location.end();
  require(!location.empty() && location.is_relative() && !climbs &&
              location.native().find('\0') == std::string::npos,
          "the location must be a relative path inside the model's folder");
  require(std::none_of(location.begin(), location.end(), is_hidden),
          "the location must not be a hidden file, or lie in a hidden folder");
}

fs::path find_external_data(const fs::path& model, const fs::path& location) {
  check_location(location);
  const fs::path folder = real_path(model.has_parent_path() ? model.parent_path() : ".");
  fs::path file = real_path(folder / location);
  std::vector<fs::path> roots = {folder, real_path(model).parent_path()};
  add_hub_blobs(folder, roots);
  bool is_inside = false;
  for (const fs::path& root : roots) {
    const auto [unmatched, below] =
        std::mismatch(root.begin(), root.end(), file.begin(), file.end());
    if (unmatched != root.end()) continue;
    if (std::none_of(below, file.end(), is_hidden)) return file;
    is_inside = true;
  }
  fail(ErrorCode::invalid_argument, "the location is a link that leads ",
       is_inside ? "to a hidden file or folder" : "out of the model's folder");
}

}  // namespace lowbit::onnx
