#include "fuzz/message.h"

#include "lowbit/error.h"
#include "support/model_writer.h"

namespace lowbit::fuzz {
namespace {

using onnx::WireType;

constexpr int kDeepest = 200;

struct Nesting {
  Kind outer;
  uint32_t number;
  Kind inner;
};

constexpr Nesting kNestings[] = {{Kind::model, kModelGraph, Kind::graph},
                                 {Kind::model, 8, Kind::opset},
                                 {Kind::model, 14, Kind::entry},
                                 {Kind::model, 25, Kind::function},
                                 {Kind::function, 7, Kind::node},
                                 {Kind::function, 9, Kind::opset},
                                 {Kind::function, 11, Kind::attribute},
                                 {Kind::graph, kGraphNode, Kind::node},
                                 {Kind::graph, kGraphInitializer, Kind::tensor},
                                 {Kind::graph, kGraphInput, Kind::value_info},
                                 {Kind::graph, kGraphOutput, Kind::value_info},
                                 {Kind::node, kNodeAttribute, Kind::attribute},
                                 {Kind::attribute, 5, Kind::tensor},
                                 {Kind::attribute, 6, Kind::graph},
                                 {Kind::tensor, 13, Kind::entry},
                                 {Kind::value_info, 2, Kind::type},
                                 {Kind::type, 1, Kind::tensor_type},
                                 {Kind::tensor_type, 2, Kind::shape},
                                 {Kind::shape, 1, Kind::dimension}};

Kind kind_of(Kind outer, uint32_t number) {
  for (const Nesting& nesting : kNestings) {
    if (nesting.outer == outer && nesting.number == number) return nesting.inner;
  }
  return Kind::leaf;
}

void decode_fields(onnx::Bytes bytes, Message& into, int depth) {
  onnx::for_each_field(bytes, [&](const onnx::Field& read) {
    Message& field = into.fields.emplace_back(Message{.number = read.number, .type = read.type});
    if (read.type != WireType::bytes) {
      field.bits = read.bits;
      return;
    }
    if (depth < kDeepest) field.kind = kind_of(into.kind, read.number);
    if (field.kind == Kind::leaf) {
      field.bytes = read.string();
    } else {
      decode_fields(read.payload, field, depth + 1);
    }
  });
}

void collect(Message& message, std::vector<Message*>& found) {
  found.push_back(&message);
  for (Message& field : message.fields) collect(field, found);
}

}  // namespace

Message Message::integer(uint32_t number, int64_t value) {
  return {.number = number, .type = WireType::varint, .bits = static_cast<uint64_t>(value)};
}

Message Message::text(uint32_t number, std::string value) {
  return {.number = number, .bytes = std::move(value)};
}

Message& Message::field(uint32_t wanted, WireType wanted_type) {
  if (const std::vector<Message*> found = all(wanted); !found.empty()) return *found.back();
  return fields.emplace_back(
      Message{.number = wanted, .type = wanted_type, .kind = kind_of(kind, wanted)});
}

std::vector<Message*> Message::all(uint32_t wanted) {
  std::vector<Message*> found;
  for (Message& each : fields) {
    if (each.number == wanted) found.push_back(&each);
  }
  return found;
}

std::vector<Message*> Message::everything() {
  std::vector<Message*> found;
  collect(*this, found);
  return found;
}

std::vector<Message*> Message::everything(Kind wanted) {
  std::vector<Message*> found = everything();
  std::erase_if(found, [&](const Message* each) { return each->kind != wanted; });
  return found;
}

std::string_view Message::text_of(uint32_t wanted) const {
  std::string_view last;
  for (const Message& each : fields) {
    if (each.number == wanted) last = each.bytes;
  }
  return last;
}

int64_t Message::integer_of(uint32_t wanted) const {
  const std::vector<int64_t> values = integers_of(wanted);
  return values.empty() ? 0 : values.back();
}

std::vector<int64_t> Message::integers_of(uint32_t wanted) const {
  std::vector<int64_t> values;
  for (const Message& each : fields) {
    if (each.number == wanted) values.push_back(static_cast<int64_t>(each.bits));
  }
  return values;
}

void Message::remove(uint32_t unwanted) {
  std::erase_if(fields, [&](const Message& each) { return each.number == unwanted; });
}

void Message::set_integers(uint32_t wanted, const std::vector<int64_t>& values) {
  remove(wanted);
  for (const int64_t value : values) fields.push_back(integer(wanted, value));
}

std::optional<Message> decode_model(const uint8_t* data, size_t size) {
  Message model{.kind = Kind::model};
  try {
    decode_fields(std::as_bytes(std::span(data, size)), model, 0);
  } catch (const Error&) {
    return std::nullopt;
  }
  return model;
}

std::string encode(const Message& message) {
  std::string out = message.bytes;
  for (const Message& field : message.fields) {
    out += test::varint(uint64_t{field.number} << 3 | static_cast<uint64_t>(field.type));
    if (field.type == WireType::varint) {
      out += test::varint(field.bits);
    } else if (field.type == WireType::bytes) {
      const std::string payload = encode(field);
      out += test::varint(payload.size());
      out += payload;
    } else {
      out.append(reinterpret_cast<const char*>(&field.bits),
                 field.type == WireType::fixed32 ? 4 : 8);
    }
  }
  return out;
}

}  // namespace lowbit::fuzz
