// Protobuf's wire format. Nothing is copied, and every read is checked against the message's end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace lowbit::onnx {

using Bytes = std::span<const std::byte>;

enum class WireType : uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

/// One field of a message. Each accessor throws `invalid_model` if the wire type does not suit it.
struct Field {
  uint32_t number = 0;
  WireType type = WireType::varint;
  uint64_t bits = 0;  ///< The value, unless the type is `bytes`.
  Bytes payload;

  int64_t integer() const;
  float real() const;
  Bytes bytes() const;
  std::string_view string() const;

  /// Adds the elements of a repeated field of type `element`, packed or not, as their bits.
  void append_bits(WireType element, std::vector<uint64_t>& out) const;
  void append_integers(std::vector<int64_t>& out) const;

  /// Sets `message` from a field that holds one. Protobuf would merge a second into the first;
  /// nothing is copied here, so that throws `unsupported`. `role` names it, as in "the graph".
  void keep_message(std::optional<Bytes>& message, std::string_view role) const;
};

class WireReader {
 public:
  explicit WireReader(Bytes message) : rest_(message) {}

  /// Reads the next field; false at the end. Throws `invalid_model` if the message is damaged.
  bool next(Field& field);
  /// What follows the last field that was read.
  Bytes rest() const { return rest_; }

 private:
  friend struct Field;

  uint64_t scalar(WireType type);
  uint64_t varint();
  Bytes take(uint64_t size);

  Bytes rest_;
};

template <typename Visit>
void for_each_field(Bytes message, const Visit& visit) {
  WireReader reader(message);
  for (Field field; reader.next(field);) visit(field);
}

/// The message in the field of this number, if there is one. `role` is as for `keep_message`.
inline std::optional<Bytes> message_in(Bytes message, uint32_t number, std::string_view role) {
  std::optional<Bytes> found;
  for_each_field(message, [&](const Field& field) {
    if (field.number == number) field.keep_message(found, role);
  });
  return found;
}

}  // namespace lowbit::onnx
