// Writing protobuf, and from it small ONNX models of f32 vectors.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace lowbit::test {

std::string varint(uint64_t value);
std::string integer_field(uint32_t number, int64_t value);
std::string bytes_field(uint32_t number, const std::string& bytes);

inline std::span<const std::byte> bytes_of(const std::string& text) {
  return std::as_bytes(std::span(text));
}

class ModelWriter {
 public:
  /// A vector of any length.
  void input(const std::string& name);
  void constant(const std::string& name, const std::vector<float>& values);
  void node(const std::string& op, const std::vector<std::string>& inputs,
            const std::string& output);
  /// The serialised model with this one output.
  std::string finish(const std::string& output) const;

 private:
  std::string graph_;
};

}  // namespace lowbit::test
