#include "onnx/source.h"

#include <algorithm>

#include "base/error.h"

namespace lowbit::onnx {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::canonical(path, error);
  if (error) fail(ErrorCode::io, "cannot open the file: ", error.message());
  return result;
}

bool is_under(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

}  // namespace

Source::Source(const fs::path& path) : path_(path) {
  model_.file = std::make_shared<MappedFile>(path);
  model_.bytes = model_.file->bytes();
}

fs::path Source::resolve(const fs::path& location) const {
  require(path_.has_value(), "a model with external data must be loaded from its path");
  const bool climbs = std::find(location.begin(), location.end(), "..") != location.end();
  require(!location.empty() && location.is_relative() && !climbs &&
              location.native().find('\0') == std::string::npos,
          "the location must be a relative path inside the model's folder");
  const fs::path folder = real_path(path_->has_parent_path() ? path_->parent_path() : ".");
  fs::path file = real_path(folder / location);
  require(is_under(file, folder) || is_under(file, real_path(*path_).parent_path()),
          "the location is a link that leads out of the model's folder");
  return file;
}

Region Source::external(std::string_view location, uint64_t offset, uint64_t length) {
  return with_context(text("external data \"", location, "\""), [&] {
    auto& file = files_[std::string(location)];
    if (!file) file = std::make_shared<MappedFile>(resolve(location));
    const Bytes bytes = file->bytes();
    require(offset <= bytes.size() && length <= bytes.size() - offset,
            "the file is truncated: it has ", bytes.size(), " bytes, but the tensor needs ", length,
            " at offset ", offset);
    return Region{bytes.subspan(offset, length), file};
  });
}

}  // namespace lowbit::onnx
