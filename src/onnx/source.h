// Where a model's bytes come from: its file or the caller's memory, and its external data files.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/mapped_file.h"
#include "onnx/wire.h"

namespace lowbit::onnx {

/// Some bytes, and the mapping that keeps them alive unless they are the caller's.
struct Region {
  Bytes bytes;
  std::shared_ptr<const MappedFile> file;
};

class Source {
 public:
  explicit Source(const std::filesystem::path& path);
  explicit Source(Bytes bytes) : model_{bytes, nullptr} {}

  const Region& model() const { return model_; }

  /// Part of an external data file. The file must lie under the model's folder or, with links
  /// resolved, under the folder of the model's own real file.
  Region external(std::string_view location, uint64_t offset, uint64_t length);

 private:
  std::filesystem::path resolve(const std::filesystem::path& location) const;

  std::optional<std::filesystem::path> path_;
  Region model_;
  std::map<std::string, std::shared_ptr<const MappedFile>, std::less<>> files_;
};

}  // namespace lowbit::onnx
