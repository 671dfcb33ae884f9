#include "import/gguf/header.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/arithmetic.h"
#include "import/gguf/metadata.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::gguf {
namespace {

// The largest vocabularies take some 15 MB, in lists of half a million strings.
constexpr uint64_t kMostHeaderBytes = uint64_t{128} << 20;
constexpr uint64_t kMostListItems = uint64_t{1} << 22;
constexpr uint64_t kMostEntries = 65536;

struct StoredType {
  uint32_t number;
  std::string_view name;
  uint64_t elements;
  uint64_t bytes;
};

// Those that no product reads are listed too, so that they can be described and refused by name.
constexpr auto kStoredTypes = std::to_array<StoredType>({
    {0, "F32", 1, 4},         {1, "F16", 1, 2},         {2, "Q4_0", 32, 18},
    {3, "Q4_1", 32, 20},      {6, "Q5_0", 32, 22},      {7, "Q5_1", 32, 24},
    {8, "Q8_0", 32, 34},      {9, "Q8_1", 32, 36},      {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110},   {12, "Q4_K", 256, 144},   {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},   {15, "Q8_K", 256, 292},   {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},  {18, "IQ3_XXS", 256, 98}, {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18},   {21, "IQ3_S", 256, 110},  {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136}, {24, "I8", 1, 1},         {25, "I16", 1, 2},
    {26, "I32", 1, 4},        {27, "I64", 1, 8},        {28, "F64", 1, 8},
    {29, "IQ1_M", 256, 56},   {30, "BF16", 1, 2},       {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},   {39, "MXFP4", 32, 17},    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},    {42, "Q2_0", 64, 18},
});

constexpr uint32_t kStringCode = 8;
constexpr uint32_t kListCode = 9;

DType number_type(uint32_t code) {
  using enum DType;
  constexpr std::array kBeforeString = {u8, s8, u16, s16, u32, s32, f32, boolean};
  constexpr std::array kAfterList = {u64, s64, f64};
  if (code < kBeforeString.size()) return kBeforeString[code];
  if (code == kListCode) fail(ErrorCode::unsupported, "lists of lists are not supported");
  require(code - kListCode - 1 < kAfterList.size(), "the value type ", code, " is unknown");
  return kAfterList[code - kListCode - 1];
}

// Reads forwards through a buffer.
class HeaderReader {
 public:
  explicit HeaderReader(const InputFile& file) : file_(file) {}

  uint64_t position() const { return position_; }

  /// Valid until the next call.
  std::string_view take(uint64_t count) {
    require(count <= file_.size() - position_, "the file ends inside its header");
    if (count > kMostHeaderBytes - position_) {
      fail(ErrorCode::limit_exceeded, "the header has more than ", kMostHeaderBytes, " bytes");
    }
    if (position_ + count > start_ + buffer_.size()) {
      constexpr uint64_t kLeastRead = 1 << 18;
      start_ = position_;
      buffer_.resize(std::min(std::max(count, kLeastRead), file_.size() - position_));
      file_.read(start_, std::as_writable_bytes(std::span(buffer_)));
    }
    position_ += count;
    return {buffer_.data() + (position_ - count - start_), count};
  }

  template <typename T>
  T number() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::string string() { return std::string(take(number<uint64_t>())); }
  uint64_t count(uint64_t most, const char* what) {
    const auto value = number<uint64_t>();
    require(value <= file_.size(), "there cannot be ", value, " ", what, " in a file of ",
            file_.size(), " bytes");
    if (value > most) {
      fail(ErrorCode::limit_exceeded, "there are ", value, " ", what, ", but the limit is ", most);
    }
    return value;
  }

 private:
  const InputFile& file_;
  uint64_t position_ = 0;
  uint64_t start_ = 0;
  std::string buffer_;
};

Tensor read_numbers(HeaderReader& reader, DType type, Shape shape) {
  const std::string_view bytes = reader.take(storage_size(type, element_count(shape)));
  Tensor numbers = Tensor::empty(type, std::move(shape));
  std::ranges::transform(bytes, static_cast<char*>(numbers.raw_data()), [type](char byte) {
    return type == DType::boolean ? static_cast<char>(byte != 0) : byte;
  });
  return numbers;
}

GgufContents::Entry read_entry(HeaderReader& reader) {
  const auto code = reader.number<uint32_t>();
  if (code == kStringCode) return reader.string();
  if (code != kListCode) return read_numbers(reader, number_type(code), {});
  const auto item_code = reader.number<uint32_t>();
  const uint64_t count = reader.count(kMostListItems, "items");
  if (item_code != kStringCode) {
    return read_numbers(reader, number_type(item_code), {static_cast<int64_t>(count)});
  }
  std::vector<std::string> strings(count);
  for (std::string& item : strings) item = reader.string();
  return strings;
}

void read_tensor_info(HeaderReader& reader, GgufContents::TensorInfo& tensor) {
  const auto rank = reader.number<uint32_t>();
  require(rank <= 4, "it has ", rank, " axes, but may have 4");
  tensor.shape.resize(rank);
  for (size_t axis = rank; axis-- > 0;) tensor.shape[axis] = reader.number<int64_t>();
  const auto number = reader.number<uint32_t>();
  const auto* type = std::ranges::find(kStoredTypes, number, &StoredType::number);
  if (type == kStoredTypes.end()) {
    fail(ErrorCode::unsupported, "the type ", number, " is not supported");
  }
  const auto elements = static_cast<uint64_t>(element_count(tensor.shape));
  require((rank == 0 ? 1 : static_cast<uint64_t>(tensor.shape.back())) % type->elements == 0,
          "the rows of ", tensor.shape, " are not whole blocks of ", type->name);
  tensor.type = type->name;
  tensor.bytes = checked_mul(elements / type->elements, type->bytes);
  tensor.offset = reader.number<uint64_t>();
}

// Tensors that overlapped could make a small file fill any memory.
void place_tensors(std::vector<GgufContents::TensorInfo>& tensors, uint64_t start,
                   uint64_t file_size) {
  std::ranges::sort(tensors, {}, &GgufContents::TensorInfo::offset);
  uint64_t end = 0;
  for (GgufContents::TensorInfo& tensor : tensors) {
    const uint64_t room = file_size - std::min(start, file_size);
    require(tensor.offset <= room && tensor.bytes <= room - tensor.offset, "tensor \"", tensor.name,
            "\" lies past the end of the file, which may have been cut short");
    require(tensor.offset >= end || tensor.bytes == 0, "tensor \"", tensor.name,
            "\" overlaps another");
    end = std::max(end, tensor.offset + tensor.bytes);
    tensor.offset += start;
  }
}

}  // namespace

GgufContents read_header(const InputFile& file) {
  HeaderReader reader(file);
  require(file.size() >= kMagic.size() && reader.take(kMagic.size()) == kMagic,
          "this is not a GGUF file");
  const auto version = reader.number<uint32_t>();
  if (version != 2 && version != 3) {
    if (version >> 24 != 0 && version << 8 == 0) {
      fail(ErrorCode::unsupported, "big-endian GGUF files are not supported");
    }
    fail(ErrorCode::unsupported, "the GGUF version is ", version, ", but must be 2 or 3");
  }
  GgufContents contents;
  contents.tensors.resize(reader.count(kMostEntries, "tensors"));
  for (uint64_t left = reader.count(kMostEntries, "metadata keys"); left > 0; --left) {
    const std::string key = reader.string();
    with_context(text("key \"", key, "\""), [&] {
      require(contents.metadata.emplace(key, read_entry(reader)).second, "it is given twice");
    });
  }
  for (GgufContents::TensorInfo& tensor : contents.tensors) {
    tensor.name = reader.string();
    with_context(text("tensor \"", tensor.name, "\""), [&] { read_tensor_info(reader, tensor); });
  }
  const size_t alignment = Metadata(contents, "general").count("alignment", 32);
  require(std::has_single_bit(alignment), "the alignment is ", alignment,
          ", but must be a power of 2");
  place_tensors(contents.tensors, round_up(reader.position(), alignment), file.size());
  return contents;
}

}  // namespace lowbit::gguf
