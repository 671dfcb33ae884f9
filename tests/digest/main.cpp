// Runs a model on raw inputs and prints digests of its outputs, for machines without Python.
//
//   lowbit_digest RUNS MODEL [SHAPE FILE]...
//   lowbit_digest RUNS MODEL.gguf
//
// There is a SHAPE, such as 2,3,8, and a FILE for each of the model's inputs, in order. RUNS is a
// list such as 1,8,3f,1r of thread counts. With f the caller flushes to zero and rounds upward;
// with r each row of the batch runs alone. Each run prints the back end and the CRC-32 of each
// output. A language model's are its logits with each type of cache, and then a sampled text.
#include <cmath>
#include <cstdio>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>

#include "base/error.h"
#include "lowbit/lowbit.hpp"
#include "support/odd_float_mode.h"

namespace lowbit::test {
namespace {

std::vector<std::string> split_at_commas(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

NamedTensors read_feeds(const Session& session, std::span<char*> arguments) {
  require(arguments.size() == 2 * session.inputs().size(), "the model has ",
          session.inputs().size(), " inputs, and each needs a shape and a file");
  NamedTensors feeds;
  for (const ValueInfo& input : session.inputs()) {
    Shape shape;
    for (const std::string& size : split_at_commas(arguments[0])) shape.push_back(std::stoll(size));
    const Tensor tensor = Tensor::empty(input.type, shape);
    std::ifstream file(arguments[1], std::ios::binary);
    file.read(static_cast<char*>(tensor.raw_data()), tensor.byte_size());
    require(file && file.peek() == EOF, arguments[1], " is not a file of ", tensor.byte_size(),
            " bytes");
    feeds[input.name] = tensor;
    arguments = arguments.subspan(2);
  }
  return feeds;
}

std::vector<NamedTensors> rows_of(const NamedTensors& feeds) {
  std::vector<NamedTensors> rows;
  for (const auto& [name, tensor] : feeds) {
    rows.resize(tensor.shape().at(0));
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      rows[row][name] = tensor.slice(0, row, row + 1);
    }
  }
  return rows;
}

/// A NaN's sign and payload are free, so each becomes the same one.
void unify_nans(const Tensor& tensor) {
  const auto size = static_cast<size_t>(tensor.size());
  if (tensor.dtype() == DType::f32) {
    for (float& value : std::span(tensor.data<float>(), size)) {
      if (std::isnan(value)) value = std::numeric_limits<float>::quiet_NaN();
    }
  } else if (tensor.dtype() == DType::f64) {
    for (double& value : std::span(tensor.data<double>(), size)) {
      if (std::isnan(value)) value = std::numeric_limits<double>::quiet_NaN();
    }
  } else if (tensor.dtype() == DType::f16) {
    for (Half& value : std::span(tensor.data<Half>(), size)) {
      if (std::isnan(to_float(value))) value = {0x7E00};
    }
  }
}

uint32_t extend_crc(uint32_t crc, const Tensor& tensor) {
  crc = ~crc;
  for (const uint8_t byte :
       std::span(static_cast<uint8_t*>(tensor.raw_data()), tensor.byte_size())) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xEDB88320;
  }
  return ~crc;
}

std::vector<uint32_t> language_digests(const std::string& run, const char* path) {
  std::vector<Token> tokens(140);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i * i % 37);
  const size_t piece = run.ends_with('r') ? 1 : tokens.size();
  std::vector<uint32_t> digests;
  uint32_t text_digest = 0;
  for (const DType cache : {DType::f16, DType::s8}) {
    Context context(LanguageModel(path, {.threads = std::stoi(run), .cache_type = cache}));
    uint32_t& digest = digests.emplace_back();
    for (size_t at = 0; at < tokens.size(); at += piece) {
      digest = extend_crc(digest, context.feed({&tokens[at], piece}, Logits::every));
    }
    const Sampling sampling = {.repetition_penalty = 1.25, .temperature = 2, .top_p = 0.875};
    Generator generator(context, {tokens.data(), 1},
                        {.sampling = sampling, .max_tokens = 12, .speculates = piece > 1});
    for (std::vector<Token> next; !(next = generator.next()).empty();) {
      text_digest =
          extend_crc(text_digest, Tensor::wrap(next.data(), DType::s32, {std::ssize(next)}));
    }
  }
  digests.push_back(text_digest);
  return digests;
}

std::vector<uint32_t> session_digests(const std::string& run, const char* model,
                                      std::span<char*> inputs) {
  const Session session(model, {.threads = std::stoi(run)});
  const NamedTensors feeds = read_feeds(session, inputs);
  std::vector<uint32_t> digests(session.outputs().size());
  for (const NamedTensors& part : run.ends_with('r') ? rows_of(feeds) : std::vector{feeds}) {
    const std::vector<Tensor> outputs = session.run(part);
    for (size_t index = 0; index < outputs.size(); ++index) {
      unify_nans(outputs[index]);
      digests[index] = extend_crc(digests[index], outputs[index]);
    }
  }
  return digests;
}

void print_digests(const std::string& run, const char* model, std::span<char*> inputs) {
  std::optional<OddFloatMode> mode;
  if (run.ends_with('f')) mode.emplace();
  const std::vector<uint32_t> digests = std::string_view(model).ends_with(".gguf")
                                            ? language_digests(run, model)
                                            : session_digests(run, model, inputs);
  std::printf("%s", cpu_info().isa.c_str());
  for (const uint32_t digest : digests) std::printf(" %08x", digest);
  std::printf("\n");
}

}  // namespace
}  // namespace lowbit::test

int main(int count, char** arguments) {
  using namespace lowbit;
  try {
    require(count >= 3, "usage: lowbit_digest RUNS MODEL [SHAPE FILE]...");
    for (const std::string& run : test::split_at_commas(arguments[1])) {
      test::print_digests(run, arguments[2], {arguments + 3, arguments + count});
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
