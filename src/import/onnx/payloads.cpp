#include "import/onnx/payloads.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "cache/steps.h"
#include "import/onnx/import.h"
#include "import/onnx/messages.h"
#include "import/onnx/metadata.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::onnx {
namespace {

enum TensorField {
  kDimensions = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kTensorName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

struct ExternalData {
  std::string_view location;
  std::string_view offset = "0";
  std::string_view length = "0";  // Some exporters write 0 for "all that the tensor needs".
};

struct TensorHeader {
  Shape shape;
  int64_t data_type = 0;
  std::optional<Bytes> raw;
  bool is_external = false;
  bool has_segment = false;
  ExternalData external;
};

uint64_t parse_size(std::string_view key, std::string_view digits) {
  uint64_t size = 0;
  const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), size);
  require(result.ec == std::errc() && result.ptr == digits.data() + digits.size(),
          "the external data's ", key, " \"", digits, "\" is not a size");
  return size;
}

void read_external_entry(Bytes entry, ExternalData& external) {
  const auto [key, value] = parse_entry(entry);
  if (key == "location") external.location = value;
  if (key == "offset") external.offset = value;
  if (key == "length") external.length = value;
}

TensorHeader read_header(Bytes message) {
  TensorHeader header;
  for_each_field(message, [&](const Field& field) {
    if (field.number == kDimensions) field.append_integers(header.shape);
    if (field.number == kDataType) header.data_type = field.integer();
    if (field.number == kRawData) header.raw = field.bytes();
    if (field.number == kExternalData) read_external_entry(field.bytes(), header.external);
    if (field.number == kDataLocation) header.is_external = field.integer() == 1;
    if (field.number == kSegment) header.has_segment = true;
  });
  return header;
}

// The bytes of one entry of a payload; that of a packed type holds several elements.
size_t entry_size(DType type) { return std::max<size_t>(element_size(type), 1); }

void check_payload(size_t bytes, DType type, const Shape& shape) {
  const size_t expected = storage_size(type, element_count(shape));
  require(bytes == expected, "the data has ", bytes, " bytes, but ", type, " ", shape, " needs ",
          expected);
}

// Each tensor is freed when its node has packed it, so a model is never in memory twice.
template <typename Read>
Tensor from_bytes(std::string_view place, DType type, const Shape& shape, const Read& read) {
  return cache::read_step(place, storage_size(type, element_count(shape)), [&] {
    Tensor tensor = Tensor::empty(type, shape);
    const std::span bytes(static_cast<std::byte*>(tensor.raw_data()), tensor.byte_size());
    read(bytes);
    if (type == DType::boolean) {
      for (std::byte& byte : bytes) byte = byte == std::byte{0} ? std::byte{0} : std::byte{1};
    }
    return tensor;
  });
}

Tensor from_external(std::string_view place, const ExternalData& external, DType type,
                     const Shape& shape, Source& source) {
  const uint64_t offset = parse_size("offset", external.offset);
  if (const uint64_t length = parse_size("length", external.length); length != 0) {
    check_payload(length, type, shape);
  }
  const size_t size = storage_size(type, element_count(shape));
  return with_context(text("external data \"", external.location, "\""), [&] {
    const InputFile& file = source.external(external.location, offset, size);
    return from_bytes(place, type, shape,
                      [&](std::span<std::byte> out) { file.read(offset, out); });
  });
}

std::pair<TensorField, WireType> list_field(DType type) {
  if (type == DType::f32) return {kFloatData, WireType::fixed32};
  if (type == DType::f64) return {kDoubleData, WireType::fixed64};
  if (type == DType::s64) return {kInt64Data, WireType::varint};
  if (type == DType::u32 || type == DType::u64) return {kUint64Data, WireType::varint};
  return {kInt32Data, WireType::varint};
}

Tensor from_list(Bytes message, DType type, const Shape& shape) {
  const auto list = list_field(type);
  std::vector<uint64_t> entries;
  for_each_field(message, [&](const Field& field) {
    if (field.number == list.first) field.append_bits(list.second, entries);
  });
  const size_t size = entry_size(type);
  check_payload(entries.size() * size, type, shape);
  Tensor tensor = Tensor::empty(type, shape);
  auto* out = static_cast<std::byte*>(tensor.raw_data());
  for (uint64_t entry : entries) {
    if (type == DType::boolean) entry = entry != 0;
    std::memcpy(out, &entry, size);
    out += size;
  }
  return tensor;
}

std::vector<float> to_floats(const std::vector<uint64_t>& entries) {
  std::vector<float> floats;
  floats.reserve(entries.size());
  for (const uint64_t bits : entries) {
    floats.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  return floats;
}

}  // namespace

std::string_view tensor_name(Bytes message) {
  std::string_view name;
  for_each_field(message, [&](const Field& field) {
    if (field.number == kTensorName) name = field.string();
  });
  return name;
}

std::optional<ExternalRange> external_range(Bytes message) {
  const TensorHeader header = read_header(message);
  if (!header.is_external) return {};
  const std::string_view location = header.external.location;
  try {
    return ExternalRange{
        location, parse_size("offset", header.external.offset),
        storage_size(dtype_from_onnx(header.data_type), element_count(header.shape))};
  } catch (const Error&) {
    return ExternalRange{location};  // A model that never reads this tensor still loads.
  }
}

Tensor read_tensor(Bytes message, Source& source) {
  const TensorHeader header = read_header(message);
  if (header.has_segment) fail(ErrorCode::unsupported, "segments are not supported");
  const DType type = dtype_from_onnx(header.data_type);
  const std::string place = text(message.empty() ? 0 : message.data() - source.model().data());
  if (header.is_external) return from_external(place, header.external, type, header.shape, source);
  if (!header.raw) {
    return cache::read_step(place, message.size(),
                            [&] { return from_list(message, type, header.shape); });
  }
  const Bytes raw = *header.raw;
  check_payload(raw.size(), type, header.shape);
  return from_bytes(place, type, header.shape,
                    [&](std::span<std::byte> out) { source.read_raw_data(raw, out.data()); });
}

Attribute read_attribute(Bytes message, Source& source) {
  enum { kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kFloats = 7, kInts = 8, kStrings = 9 };
  enum { kTypeProto = 14, kType = 20, kSparseTensor = 22 };
  int64_t type = 0;
  float real = 0;
  int64_t integer = 0;
  std::string_view string;
  std::optional<Bytes> tensor;
  std::vector<uint64_t> floats;
  graph::Ints integers;
  Strings strings;
  for_each_field(message, [&](const Field& field) {
    if (field.number == kType) type = field.integer();
    if (field.number == kFloat) real = field.real();
    if (field.number == kInt) integer = field.integer();
    if (field.number == kString) string = field.string();
    if (field.number == kTensor) field.keep_message(tensor, "an attribute's tensor");
    if (field.number == kFloats) field.append_bits(WireType::fixed32, floats);
    if (field.number == kInts) field.append_integers(integers);
    if (field.number == kStrings) strings.emplace_back(field.string());
  });
  enum { kIsFloat = 1, kIsInt, kIsString, kIsTensor, kIsFloats = 6, kIsInts, kIsStrings };
  if (type == kIsFloat) return real;
  if (type == kIsInt) return integer;
  if (type == kIsString) return std::string(string);
  if (type == kIsTensor) return read_tensor(tensor.value_or(Bytes()), source);
  if (type == kIsFloats) return to_floats(floats);
  if (type == kIsInts) return integers;
  if (type == kIsStrings) return strings;
  enum { kIsSparseTensor = 11, kIsTypeProto = 13 };
  const auto part = [&](uint32_t number) {
    return message_in(message, number, "an attribute").value_or(Bytes());
  };
  if (type == kIsSparseTensor) return read_sparse_tensor(part(kSparseTensor), source);
  if (type == kIsTypeProto) return parse_type(part(kTypeProto)).tensor_type();
  return {};
}

}  // namespace lowbit::onnx
