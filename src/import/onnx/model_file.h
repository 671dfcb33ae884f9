// An ONNX file in memory, but for its weights. The parser needs the file as one span of bytes, and
// the weights should be in memory only once. So the span has a hole, which takes no memory, for the
// raw data of each large tensor. That is read later, straight into its tensor.
#pragma once

#include <filesystem>
#include <memory>

#include "base/input_file.h"
#include "import/onnx/tensor_routes.h"
#include "import/onnx/wire.h"

namespace lowbit::onnx {

class ModelFile {
 public:
  /// Throws only if the file cannot be read. Damage is left for the parser to report.
  explicit ModelFile(const std::filesystem::path& path);

  const InputFile& file() const noexcept { return file_; }
  Bytes bytes() const noexcept { return {memory_.get(), file_.size()}; }

  /// Copies a tensor's raw data, given as a part of `bytes()`, which may be a hole.
  void read(Bytes raw_data, std::byte* out) const;

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* memory) const noexcept;
  };

  void read_message(Bytes message, MessageKind kind, int depth);
  void read_up_to(size_t end);
  size_t offset_of(Bytes part) const { return static_cast<size_t>(part.data() - memory_.get()); }

  InputFile file_;
  std::unique_ptr<std::byte, Unmap> memory_;
  size_t done_ = 0;  // All before this offset has been read, or is a hole.
  size_t last_hole_end_ = 0;
};

}  // namespace lowbit::onnx
