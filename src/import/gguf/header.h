// The header of one GGUF file: its metadata, and where its tensors are.
#pragma once

#include "base/input_file.h"
#include "import/gguf_contents.h"

namespace lowbit::gguf {

inline constexpr std::string_view kMagic = "GGUF";

/// Every tensor is checked to lie inside the file, apart from the others.
GgufContents read_header(const InputFile& file);

}  // namespace lowbit::gguf
