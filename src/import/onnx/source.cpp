#include "import/onnx/source.h"

#include <algorithm>

#include "base/error.h"
#include "import/onnx/external_data.h"
#include "import/onnx/model_file.h"

namespace lowbit::onnx {

Source::Source(const std::filesystem::path& path)
    : path_(path), file_(std::make_shared<ModelFile>(path)), model_(file_->bytes()) {}

void Source::read_raw_data(Bytes raw_data, std::byte* out) const {
  if (file_) {
    file_->read(raw_data, out);
  } else {
    std::copy(raw_data.begin(), raw_data.end(), out);
  }
}

const InputFile& Source::external(std::string_view location, uint64_t offset, uint64_t size) {
  require(file_ != nullptr, "a model with external data must be loaded from its path");
  if (!open_file_ || open_location_ != location) {
    open_file_.reset();
    open_location_ = location;
    const auto known = data_files_.find(location);
    const std::filesystem::path path =
        known == data_files_.end() ? find_external_data(path_, location) : known->second.path;
    auto file = std::make_unique<InputFile>(path);
    data_files_.try_emplace(open_location_, DataFile{path, file->stamp()});
    open_file_ = std::move(file);
  }
  const uint64_t available = open_file_->size();
  require(offset <= available && size <= available - offset, "the file is truncated: it has ",
          available, " bytes, but the tensor needs ", size, " at offset ", offset);
  return *open_file_;
}

void Source::check_unchanged() const {
  if (!file_) return;
  file_->file().check_unchanged();
  if (data_files_.empty()) return;
  // Files that are replaced one by one could give the old model with the new data.
  file_->file().stamp().check(path_);
  for (const auto& entry : data_files_) {
    with_context(text("external data \"", entry.first, "\""),
                 [&] { entry.second.stamp.check(entry.second.path); });
  }
}

}  // namespace lowbit::onnx
