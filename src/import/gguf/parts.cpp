#include "import/gguf/parts.h"

#include <set>

#include "base/error.h"
#include "import/gguf/header.h"
#include "import/gguf/metadata.h"

namespace lowbit::gguf {
namespace {

constexpr size_t kMostParts = 999;

std::string part_suffix(size_t part, size_t count) {
  const auto five_digits = [](size_t number) { return text(100000 + number).substr(1); };
  return text("-", five_digits(part + 1), "-of-", five_digits(count), ".gguf");
}

}  // namespace

Parts::Parts(const std::filesystem::path& path)
    : contents_(read_header(files_.emplace_back(path))) {
  const Metadata split(contents_, "split");
  if (const size_t count = split.count("count", 1); count > 1) {
    if (count > kMostParts) {
      fail(ErrorCode::limit_exceeded, "there are ", count, " parts, but the limit is ", kMostParts);
    }
    const std::string suffix = part_suffix(split.count("no"), count);
    require(path.native().ends_with(suffix), "this is one part of a split model, so its name must ",
            "end in \"", suffix, "\" for the others to be found");
    const std::string stem = path.native().substr(0, path.native().size() - suffix.size());
    files_.clear();
    contents_ = {};
    for (size_t part = 0; part < count; ++part) {
      const std::filesystem::path name = stem + part_suffix(part, count);
      if (name != path) others_.push_back(name);
      with_context(name.filename().string(), [&] {
        GgufContents own = read_header(files_.emplace_back(name));
        const Metadata own_split(own, "split");
        require(own_split.count("no") == part && own_split.count("count") == count,
                "it says that it is another part");
        if (part == 0) contents_.metadata = std::move(own.metadata);
        for (GgufContents::TensorInfo& tensor : own.tensors) {
          contents_.tensors.emplace_back(std::move(tensor)).part = part;
        }
      });
    }
    const size_t tensors = split.count("tensors.count", contents_.tensors.size());
    require(tensors == contents_.tensors.size(), "the parts have ", contents_.tensors.size(),
            " tensors, but the first says ", tensors);
  }
  std::set<std::string_view> names;
  for (const GgufContents::TensorInfo& tensor : contents_.tensors) {
    require(names.insert(tensor.name).second, "tensor \"", tensor.name, "\" is given twice");
  }
}

void Parts::check_unchanged() const {
  for (const InputFile& file : files_) file.check_unchanged();
}

}  // namespace lowbit::gguf

namespace lowbit {

GgufContents read_gguf_contents(const std::filesystem::path& path) {
  return gguf::Parts(path).contents();
}

}  // namespace lowbit
