#include "import/formats.h"

#include <algorithm>
#include <array>

#include "base/input_file.h"

#define LOWBIT_FORMAT(name)    \
  namespace lowbit::name {     \
  extern const Format kFormat; \
  }
#include <format_list.inc>
#undef LOWBIT_FORMAT

namespace lowbit {
namespace {

const Format& format_of(std::span<const std::byte> start) {
  constexpr std::array kFormats = {
#define LOWBIT_FORMAT(name) &name::kFormat,
#include <format_list.inc>
#undef LOWBIT_FORMAT
  };
  const auto likeness = [start](const Format* format) { return format->likeness(start); };
  return **std::ranges::max_element(kFormats, {}, likeness);
}

}  // namespace

const Format& format_of(const std::filesystem::path& path) {
  const InputFile file(path);
  std::vector<std::byte> start(std::min<uint64_t>(file.size(), Format::kStartBytes));
  file.read(0, start);
  return format_of(start);
}

graph::Model read_model(const std::filesystem::path& path, const ReadOptions& options) {
  return format_of(path).from_file(path, options);
}

std::optional<graph::Decoder> read_decoder(const std::filesystem::path& path, Executor& executor) {
  const auto read = format_of(path).decoder_from_file;
  return read ? std::optional(read(path, executor)) : std::nullopt;
}

graph::Model read_model(std::span<const std::byte> bytes, const ReadOptions& options) {
  return format_of(bytes.first(std::min(bytes.size(), Format::kStartBytes)))
      .from_bytes(bytes, options);
}

}  // namespace lowbit
