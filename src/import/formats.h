// Reading a model of any file format. Each folder beside this file is the importer of one format,
// and defines `extern constexpr Format kFormat` in the namespace `lowbit::<folder>`. The build
// lists the folders, so nothing outside an importer names it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/decoder.h"
#include "graph/model.h"

namespace lowbit {

enum class Likeness : uint8_t { none, possible, certain };

struct ReadOptions {
  std::string_view signature = {};  ///< Which of several entry points; empty means the main one.
  std::shared_ptr<const void> bytes_owner = {};  ///< If set, it keeps the bytes alive.
};

struct Format {
  /// Judges by the first `kStartBytes` of a model, or all if it has fewer.
  Likeness (*likeness)(std::span<const std::byte> start);
  /// The caller need keep neither the file nor the bytes afterwards.
  graph::Model (*from_file)(const std::filesystem::path& path, const ReadOptions& options);
  graph::Model (*from_bytes)(std::span<const std::byte> bytes, const ReadOptions& options);
  /// Set if the format holds language models. It may read on the executor's threads.
  graph::Decoder (*decoder_from_file)(const std::filesystem::path& path,
                                      Executor& executor) = nullptr;
  /// Set if a model may go on in further files. One that it may not have is an empty path.
  std::vector<std::filesystem::path> (*other_files)(const std::filesystem::path& path) = nullptr;

  static constexpr size_t kStartBytes = 16;
};

/// The format that the file is most like.
const Format& format_of(const std::filesystem::path& path);

/// Both hand the model to the format that it is most like.
graph::Model read_model(const std::filesystem::path& path, const ReadOptions& options);
graph::Model read_model(std::span<const std::byte> bytes, const ReadOptions& options);
/// Absent if the file's format has only models.
std::optional<graph::Decoder> read_decoder(const std::filesystem::path& path, Executor& executor);

}  // namespace lowbit
