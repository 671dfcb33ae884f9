// The parts of onnx.proto that describe a model and have no bearing on its results.
#pragma once

#include <string_view>
#include <utility>

#include "import/onnx/wire.h"
#include "lowbit/model_metadata.h"

namespace lowbit::onnx {

/// The key and value of a StringStringEntryProto.
std::pair<std::string_view, std::string_view> parse_entry(Bytes entry);

ModelMetadata parse_metadata(Bytes model);

}  // namespace lowbit::onnx
