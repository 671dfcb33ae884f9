// A GGUF model's one file, or all the parts of a split one.
#pragma once

#include <deque>

#include "base/input_file.h"
#include "import/gguf_contents.h"

namespace lowbit::gguf {

class Parts {
 public:
  explicit Parts(const std::filesystem::path& path);

  /// The first part's metadata, and the tensors of all.
  const GgufContents& contents() const& { return contents_; }
  GgufContents contents() && { return std::move(contents_); }

  /// Fills `out` with a tensor's bytes from `first` on. Any thread may call it.
  void read(const GgufContents::TensorInfo& tensor, uint64_t first,
            std::span<std::byte> out) const {
    files_[tensor.part].read(tensor.offset + first, out);
  }
  void check_unchanged() const;
  /// The parts but the one that was opened.
  const std::vector<std::filesystem::path>& others() const { return others_; }

 private:
  std::deque<InputFile> files_;
  GgufContents contents_;
  std::vector<std::filesystem::path> others_;
};

}  // namespace lowbit::gguf
