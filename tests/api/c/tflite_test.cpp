// What the C API tells of a TFLite model. The Python tests cover the format itself.
#include <array>
#include <bit>

#include "api/c/support.h"

namespace lowbit::test::c {
namespace {

// Writes a FlatBuffer from its root on. Each call starts the part that the word at `from` leads to,
// and returns the place of that part's first field or element.
class FlatWriter {
 public:
  /// A field of 0 is left out, and one that leads elsewhere is given as `kLink`.
  size_t table(size_t from, const std::vector<uint32_t>& fields) {
    std::vector<uint32_t> vtable = {0, 4 + 4 * static_cast<uint32_t>(fields.size())};
    for (uint32_t i = 0; i < fields.size(); ++i) vtable.push_back(fields[i] == 0 ? 0 : 4 + 4 * i);
    vtable.resize(vtable.size() + vtable.size() % 2);
    vtable[0] = 2 * static_cast<uint32_t>(vtable.size());
    for (size_t i = 0; i < vtable.size(); i += 2) words.push_back(vtable[i] | vtable[i + 1] << 16);
    return vector(from, vtable[0], fields);
  }

  size_t vector(size_t from, uint32_t count, const std::vector<uint32_t>& elements) {
    words[from] = 4 * static_cast<uint32_t>(words.size() - from);
    words.push_back(count);
    words.insert(words.end(), elements.begin(), elements.end());
    return words.size() - elements.size();
  }

  size_t only_table(size_t from, const std::vector<uint32_t>& fields) {
    return table(vector(from, 1, {kLink}), fields);
  }

  static constexpr uint32_t kLink = 1;
  std::vector<uint32_t> words = {kLink, std::bit_cast<uint32_t>(std::array{'T', 'F', 'L', '3'})};
};

// One s8 tensor is both the input and the output, under the signature "k".
std::vector<uint32_t> quantized_identity() {
  constexpr uint32_t kLink = FlatWriter::kLink;
  constexpr uint32_t kInt8 = 9;
  FlatWriter writer;
  const size_t model = writer.table(0, {3, 0, kLink, 0, 0, 0, 0, kLink});
  const size_t subgraph = writer.only_table(model + 2, {kLink, kLink, kLink});
  writer.vector(subgraph + 1, 1, {0});
  writer.vector(subgraph + 2, 1, {0});
  const size_t tensor = writer.only_table(subgraph, {0, kInt8, 0, 0, kLink});
  const size_t quantization = writer.table(tensor + 4, {0, 0, kLink, kLink});
  writer.vector(quantization + 2, 1, {std::bit_cast<uint32_t>(0.25F)});
  writer.vector(quantization + 3, 1, {7, 0});
  writer.vector(writer.only_table(model + 7, {0, 0, kLink}) + 2, 1, {'k'});
  return writer.words;
}

TEST(CTflite, ReportsScalesAndChoosesASignature) {
  const std::vector<uint32_t> model = quantized_identity();
  const size_t size = model.size() * sizeof(uint32_t);
  lowbit_session_options options = {.struct_size = sizeof options, .signature = "k"};
  const auto session =
      make<lowbit_session>(lowbit_session_load_bytes, model.data(), size, &options);
  for (const auto describe : {lowbit_session_get_input, lowbit_session_get_output}) {
    const auto info = get<lowbit_value_info>(describe, session.get(), size_t{0});
    EXPECT_EQ(info.type, LOWBIT_S8);
    EXPECT_EQ(info.scale, 0.25F);
    EXPECT_EQ(info.zero_point, 7);
  }

  options.signature = "other";
  lowbit_session* refused_session = nullptr;
  EXPECT_EQ(lowbit_session_load_bytes(model.data(), size, &options, &refused_session),
            LOWBIT_ERROR_INVALID_MODEL);
  EXPECT_STREQ(lowbit_last_error(),
               "lowbit_session_load_bytes: the model has no signature \"other\"; it has \"k\"");
}

}  // namespace
}  // namespace lowbit::test::c
