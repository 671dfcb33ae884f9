// Typed reading of the keys that share a prefix, such as "llama".
#pragma once

#include <optional>

#include "import/gguf_contents.h"

namespace lowbit::gguf {

/// Each getter throws if the key has another type, or is missing and there is no `usual` value.
class Metadata {
 public:
  Metadata(const GgufContents& contents, std::string prefix)
      : contents_(contents), prefix_(std::move(prefix)) {}

  bool has(std::string_view key) const { return find(key, false) != nullptr; }
  std::string string(std::string_view key, std::optional<std::string_view> usual = {}) const;
  /// A finite number.
  double number(std::string_view key, std::optional<double> usual = {}) const;
  double positive(std::string_view key, std::optional<double> usual = {}) const;
  /// A whole number below 2^32.
  size_t count(std::string_view key, std::optional<size_t> usual = {}) const;
  /// The same, from a key that has either one value or one for each layer.
  size_t count_for(size_t layer, std::string_view key, std::optional<size_t> usual = {}) const;
  bool is_list(std::string_view key) const;

 private:
  const GgufContents::Entry* find(std::string_view key, bool is_needed) const;
  size_t whole(std::string_view key, double value) const;

  const GgufContents& contents_;
  std::string prefix_;
};

}  // namespace lowbit::gguf
