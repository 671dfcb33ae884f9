#include "import/onnx/wire.h"

#include <bit>
#include <cstring>

#include "base/error.h"

namespace lowbit::onnx {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMaxFieldNumber = (1U << 29) - 1;

template <typename... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
  fail(ErrorCode::invalid_model, "the model is damaged: ", parts...);
}

void expect_type(const Field& field, WireType type) {
  if (field.type != type) damaged("field ", field.number, " has the wrong wire type");
}

}  // namespace

int64_t Field::integer() const {
  expect_type(*this, WireType::varint);
  return static_cast<int64_t>(bits);
}

float Field::real() const {
  expect_type(*this, WireType::fixed32);
  return std::bit_cast<float>(static_cast<uint32_t>(bits));
}

Bytes Field::bytes() const {
  expect_type(*this, WireType::bytes);
  return payload;
}

std::string_view Field::string() const {
  return {reinterpret_cast<const char*>(bytes().data()), payload.size()};
}

void Field::append_bits(WireType element, std::vector<uint64_t>& out) const {
  if (type == element) return out.push_back(bits);
  for (WireReader reader(bytes()); !reader.rest_.empty();) out.push_back(reader.scalar(element));
}

void Field::append_integers(std::vector<int64_t>& out) const {
  std::vector<uint64_t> values;
  append_bits(WireType::varint, values);
  out.insert(out.end(), values.begin(), values.end());
}

void Field::keep_message(std::optional<Bytes>& message, std::string_view role) const {
  if (message) {
    fail(ErrorCode::unsupported, role,
         " is stored in several parts; load and save the model with onnx to merge them");
  }
  message = bytes();
}

bool WireReader::next(Field& field) {
  if (rest_.empty()) return false;
  const uint64_t key = varint();
  const uint64_t number = key >> 3;
  if (number == 0 || number > kMaxFieldNumber) damaged("a field has the number ", number);
  field = {.number = static_cast<uint32_t>(number), .type = static_cast<WireType>(key & 7)};
  if (field.type == WireType::bytes) {
    field.payload = take(varint());
  } else {
    field.bits = scalar(field.type);
  }
  return true;
}

uint64_t WireReader::scalar(WireType type) {
  if (type == WireType::varint) return varint();
  if (type != WireType::fixed32 && type != WireType::fixed64) {
    damaged("a field has the unknown wire type ", static_cast<int>(type));
  }
  const Bytes bytes = take(type == WireType::fixed32 ? 4 : 8);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes.data(), bytes.size());
  return bits;
}

uint64_t WireReader::varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = std::to_integer<uint64_t>(take(1)[0]);
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  damaged("an integer is longer than 10 bytes");
}

Bytes WireReader::take(uint64_t size) {
  if (size > rest_.size()) {
    fail(ErrorCode::invalid_model, "the model is truncated or damaged: a field needs ", size,
         " bytes, but ", rest_.size(), " remain");
  }
  const Bytes taken = rest_.first(size);
  rest_ = rest_.subspan(size);
  return taken;
}

}  // namespace lowbit::onnx
