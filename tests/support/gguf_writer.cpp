#include "support/gguf_writer.h"

#include <cstring>
#include <vector>

#include "base/error.h"

namespace lowbit::test {
namespace {

template <typename T>
std::string stored_number(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string stored_string(const std::string& value) {
  return stored_number<uint64_t>(value.size()) + value;
}

class GgufWriter {
 public:
  void add_key(const std::string& key, uint32_t type, const std::string& value) {
    keys_ += stored_string(key) + stored_number(type) + value;
    ++key_count_;
  }

  void add_tensor(const std::string& name, const std::vector<uint64_t>& sizes, uint32_t type,
                  const std::string& bytes) {
    tensors_ += stored_string(name) + stored_number(static_cast<uint32_t>(sizes.size()));
    for (const uint64_t size : sizes) tensors_ += stored_number(size);
    tensors_ += stored_number(type) + stored_number<uint64_t>(data_.size());
    data_ = aligned(data_ + bytes);
    ++tensor_count_;
  }

  std::string file() const {
    return aligned("GGUF" + stored_number<uint32_t>(3) + stored_number(tensor_count_) +
                   stored_number(key_count_) + keys_ + tensors_) +
           data_;
  }

 private:
  static std::string aligned(const std::string& bytes) {
    return bytes + std::string(-bytes.size() % 32, '\0');
  }

  std::string keys_;
  std::string tensors_;
  std::string data_;
  uint64_t key_count_ = 0;
  uint64_t tensor_count_ = 0;
};

}  // namespace

std::string random_blocks(std::mt19937& random, const BlockType& type, size_t elements) {
  const ops::GgufFormat& format = ops::gguf_format(type.name);
  std::string bytes(elements / format.elements * format.bytes, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  // The wider a format's levels and inner scales are, the smaller its outer one.
  const bool fills_bytes = type.number == 8 || type.number >= 14;
  const uint32_t exponent = 8 - (format.elements > 32 ? 4 : 0) - (fills_bytes ? 3 : 0);
  for (size_t block = 0; block < bytes.size(); block += format.bytes) {
    for (const size_t place : type.f16_scales) {
      const auto bits = static_cast<uint16_t>((random() & 0x83FF) | exponent << 10);
      std::memcpy(&bytes[block + place], &bits, sizeof bits);
    }
  }
  return bytes;
}

std::string tiny_language_model() {
  constexpr uint32_t kWidth = 256;
  constexpr uint32_t kU32 = 4;
  constexpr uint32_t kF32 = 6;
  constexpr uint32_t kString = 8;
  GgufWriter writer;
  writer.add_key("general.architecture", kString, stored_string("llama"));
  writer.add_key("llama.attention.layer_norm_rms_epsilon", kF32, stored_number(1e-5F));
  const std::pair<const char*, uint32_t> counts[] = {{"context_length", kTinyContext},
                                                     {"embedding_length", kWidth},
                                                     {"block_count", 2},
                                                     {"attention.head_count", 6},
                                                     {"attention.head_count_kv", 2},
                                                     {"attention.key_length", 16},
                                                     {"attention.sliding_window", 150}};
  for (const auto& [key, value] : counts)
    writer.add_key(text("llama.", key), kU32, stored_number(value));

  std::mt19937 random(1);
  // Rows that are no multiple of 256 long take the formats of short blocks.
  size_t turns[2] = {};
  const auto add_matrix = [&](const std::string& name, uint64_t rows, uint64_t columns) {
    const BlockType& type =
        columns == kWidth ? kBlockTypes[turns[0]++ % kBlockTypes.size()] : kBlockTypes[turns[1]++];
    writer.add_tensor(name + ".weight", {columns, rows}, type.number,
                      random_blocks(random, type, rows * columns));
  };
  const auto add_norm = [&](const std::string& name) {
    std::string gains;
    for (uint32_t i = 0; i < kWidth; ++i)
      gains += stored_number(static_cast<float>(random() % 9) / 8);
    writer.add_tensor(name + ".weight", {kWidth}, 0, gains);
  };
  add_matrix("token_embd", kTinyVocabulary, kWidth);
  for (const std::string layer : {"blk.0.", "blk.1."}) {
    add_norm(layer + "attn_norm");
    add_matrix(layer + "attn_q", 96, kWidth);
    add_matrix(layer + "attn_k", 32, kWidth);
    add_matrix(layer + "attn_v", 32, kWidth);
    add_matrix(layer + "attn_output", kWidth, 96);
    add_norm(layer + "ffn_norm");
    add_matrix(layer + "ffn_gate", 32, kWidth);
    add_matrix(layer + "ffn_up", 32, kWidth);
    add_matrix(layer + "ffn_down", kWidth, 32);
  }
  add_norm("output_norm");
  add_matrix("output", kTinyVocabulary, kWidth);
  return writer.file();
}

}  // namespace lowbit::test
