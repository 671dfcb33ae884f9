#include "import/gguf/metadata.h"

#include <cmath>

#include "base/error.h"

namespace lowbit::gguf {

const GgufContents::Entry* Metadata::find(std::string_view key, bool is_needed) const {
  const auto found = contents_.metadata.find(text(prefix_, ".", key));
  if (found != contents_.metadata.end()) return &found->second;
  require(!is_needed, "the key \"", prefix_, ".", key, "\" is missing");
  return nullptr;
}

std::string Metadata::string(std::string_view key, std::optional<std::string_view> usual) const {
  const GgufContents::Entry* entry = find(key, !usual);
  if (entry == nullptr) return std::string(*usual);
  const auto* value = std::get_if<std::string>(entry);
  require(value != nullptr, "\"", prefix_, ".", key, "\" must be a string");
  return *value;
}

double Metadata::number(std::string_view key, std::optional<double> usual) const {
  const GgufContents::Entry* entry = find(key, !usual);
  if (entry == nullptr) return *usual;
  const auto* value = std::get_if<Tensor>(entry);
  require(value != nullptr && value->rank() == 0 && std::isfinite(value->item()), "\"", prefix_,
          ".", key, "\" must be one finite number");
  return value->item();
}

double Metadata::positive(std::string_view key, std::optional<double> usual) const {
  const double value = number(key, usual);
  require(value > 0, "\"", prefix_, ".", key, "\" is ", value, ", but must be positive");
  return value;
}

size_t Metadata::whole(std::string_view key, double value) const {
  require(value >= 0 && value < 0x1p32 && value == std::floor(value), "\"", prefix_, ".", key,
          "\" is ", value, ", but must be a whole number from 0 to 2^32 - 1");
  return static_cast<size_t>(value);
}

size_t Metadata::count(std::string_view key, std::optional<size_t> usual) const {
  return usual && !has(key) ? *usual : whole(key, number(key));
}

bool Metadata::is_list(std::string_view key) const {
  const auto* value = std::get_if<Tensor>(find(key, false));
  return value != nullptr && value->rank() == 1;
}

size_t Metadata::count_for(size_t layer, std::string_view key, std::optional<size_t> usual) const {
  if (!is_list(key)) return count(key, usual);
  const auto& list = std::get<Tensor>(*find(key, true));
  require(layer < static_cast<size_t>(list.size()), "\"", prefix_, ".", key,
          "\" has no value for layer ", layer);
  return whole(key, list[static_cast<int64_t>(layer)].item());
}

}  // namespace lowbit::gguf
