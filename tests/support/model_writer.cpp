#include "support/model_writer.h"

namespace lowbit::test {

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string integer_field(uint32_t number, int64_t value) {
  return varint(number << 3) + varint(static_cast<uint64_t>(value));
}

std::string bytes_field(uint32_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

// The field numbers are those of onnx.proto.
void ModelWriter::input(const std::string& name) {
  const std::string shape = bytes_field(1, bytes_field(2, "length"));
  const std::string type = bytes_field(1, integer_field(1, 1) + bytes_field(2, shape));
  graph_ += bytes_field(11, bytes_field(1, name) + bytes_field(2, type));
}

void ModelWriter::constant(const std::string& name, const std::vector<float>& values) {
  const std::string raw(reinterpret_cast<const char*>(values.data()),
                        values.size() * sizeof(float));
  graph_ += bytes_field(5, integer_field(1, std::ssize(values)) + integer_field(2, 1) +
                               bytes_field(8, name) + bytes_field(9, raw));
}

void ModelWriter::node(const std::string& op, const std::vector<std::string>& inputs,
                       const std::string& output) {
  std::string node;
  for (const std::string& input : inputs) node += bytes_field(1, input);
  graph_ += bytes_field(1, node + bytes_field(2, output) + bytes_field(4, op));
}

std::string ModelWriter::finish(const std::string& output) const {
  return integer_field(1, 10) + bytes_field(7, graph_ + bytes_field(12, bytes_field(1, output))) +
         bytes_field(8, integer_field(2, 21));
}

}  // namespace lowbit::test
