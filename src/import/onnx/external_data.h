// Which files a model's external data may name. A stranger's model must not be able to read the
// user's other files into an output. Python asks here too, so the rule stands once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace lowbit::onnx {

/// By location, each tensor's offset and size.
using ExternalRanges = std::map<std::string, std::vector<std::pair<uint64_t, uint64_t>>>;

/// All that a model names, found in linear time without loading it.
ExternalRanges external_ranges(const std::filesystem::path& model);

/// Throws unless the location is a relative path with no hidden part and no "..".
void check_location(const std::filesystem::path& location);

/// The real path of a model's external data. With links followed, it must lie under one of these,
/// and not be hidden there: the model's folder, the folder of the model's own real file, or, for a
/// model in huggingface_hub's cache, the folders where that keeps the contents of files.
std::filesystem::path find_external_data(const std::filesystem::path& model,
                                         const std::filesystem::path& location);

}  // namespace lowbit::onnx
