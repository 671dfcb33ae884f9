// Writing protobuf, and from it small ONNX models of f32 vectors.
#pragma once

#include <cstdint>
#include <map>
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
  void external_constant(const std::string& name, int64_t length, const std::string& file,
                         int64_t offset);
  void node(const std::string& op, const std::vector<std::string>& inputs,
            const std::string& output, const std::map<std::string, int64_t>& attributes = {});
  /// A Loop that applies a function of one input `trips` times.
  void loop(int64_t trips, const std::string& op, const std::string& input,
            const std::string& output);
  void add_output(const std::string& name);
  /// The serialised model, with this as its last output.
  std::string finish(const std::string& output) const;

 private:
  std::string graph_;
};

/// A model from "x" to "y" with a shape subgraph, a constant to fold, views and a Loop.
std::string staged_model();
/// What it makes of each element.
float staged_model_result(float x);

}  // namespace lowbit::test
