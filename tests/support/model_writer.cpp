#include "support/model_writer.h"

#include <algorithm>

namespace lowbit::test {
namespace {

std::string node_fields(const std::string& op, const std::vector<std::string>& inputs,
                        const std::string& output) {
  std::string node;
  for (const std::string& input : inputs) node += bytes_field(1, input);
  return node + bytes_field(2, output) + bytes_field(4, op);
}

}  // namespace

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

void ModelWriter::external_constant(const std::string& name, int64_t length,
                                    const std::string& file, int64_t offset) {
  const auto entry = [](const std::string& key, const std::string& value) {
    return bytes_field(13, bytes_field(1, key) + bytes_field(2, value));
  };
  graph_ += bytes_field(5, integer_field(1, length) + integer_field(2, 1) + bytes_field(8, name) +
                               entry("location", file) + entry("offset", std::to_string(offset)) +
                               integer_field(14, 1));
}

void ModelWriter::node(const std::string& op, const std::vector<std::string>& inputs,
                       const std::string& output,
                       const std::map<std::string, int64_t>& attributes) {
  std::string node = node_fields(op, inputs, output);
  for (const auto& [name, value] : attributes) {
    node += bytes_field(5, bytes_field(1, name) + integer_field(3, value) + integer_field(20, 2));
  }
  graph_ += bytes_field(1, node);
}

void ModelWriter::loop(int64_t trips, const std::string& op, const std::string& input,
                       const std::string& output) {
  const std::string count = output + ".trips";
  graph_ += bytes_field(5, integer_field(2, 7) + integer_field(7, trips) + bytes_field(8, count));
  std::string body = bytes_field(1, node_fields(op, {"before"}, "after"));
  for (const char* name : {"trip", "go", "before"}) body += bytes_field(11, bytes_field(1, name));
  for (const char* name : {"go", "after"}) body += bytes_field(12, bytes_field(1, name));
  graph_ += bytes_field(1, node_fields("Loop", {count, "", input}, output) +
                               bytes_field(5, bytes_field(1, "body") + bytes_field(6, body)));
}

void ModelWriter::add_output(const std::string& name) {
  graph_ += bytes_field(12, bytes_field(1, name));
}

std::string ModelWriter::finish(const std::string& output) const {
  return integer_field(1, 10) + bytes_field(7, graph_ + bytes_field(12, bytes_field(1, output))) +
         bytes_field(8, integer_field(2, 21));
}

std::string staged_model() {
  ModelWriter writer;
  writer.input("x");
  writer.constant("one", {1});
  writer.node("Add", {"one", "one"}, "two");
  writer.node("Shape", {"x"}, "shape");
  writer.node("Expand", {"two", "shape"}, "twos");
  writer.node("Mul", {"x", "twos"}, "doubled");
  writer.node("Relu", {"doubled"}, "positive");
  writer.node("Flatten", {"positive"}, "column");
  writer.loop(3, "Neg", "column", "negative");
  writer.node("Reshape", {"negative", "shape"}, "row");
  writer.node("Sub", {"x", "row"}, "y");
  return writer.finish("y");
}

float staged_model_result(float x) { return x + std::max(2 * x, 0.0F); }

}  // namespace lowbit::test
