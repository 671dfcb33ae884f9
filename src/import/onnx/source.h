// Where a model's bytes come from: its file or the caller's memory, and its external data files.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "base/input_file.h"
#include "import/onnx/wire.h"

namespace lowbit::onnx {

class ModelFile;

class Source {
 public:
  explicit Source(const std::filesystem::path& path);
  explicit Source(Bytes bytes) : model_(bytes) {}

  /// For parsing. Only `read_raw_data` can see the raw data of the tensors in it.
  Bytes model() const { return model_; }
  void read_raw_data(Bytes raw_data, std::byte* out) const;

  /// The external data file that has `size` bytes at `offset`. It is open until the next call.
  const InputFile& external(std::string_view location, uint64_t offset, uint64_t size);

  /// Throws if any file has changed since it was first opened. Call it after the last read.
  void check_unchanged() const;

 private:
  struct DataFile {
    std::filesystem::path path;
    FileStamp stamp;
  };

  std::filesystem::path path_;
  std::shared_ptr<const ModelFile> file_;
  Bytes model_;
  std::map<std::string, DataFile, std::less<>> data_files_;  // By location.
  // Only one is open, since a model may have more files than a process may open.
  std::unique_ptr<InputFile> open_file_;
  std::string open_location_;
};

}  // namespace lowbit::onnx
