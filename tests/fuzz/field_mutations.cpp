#include <algorithm>
#include <bit>

#include "fuzz/mutations.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace lowbit::fuzz {
namespace {

using onnx::WireType;

void mutate_leaf(Message& leaf, Message& model, Dice& dice) {
  if (leaf.type == WireType::fixed32) {
    leaf.bits = std::bit_cast<uint32_t>(dice.real());
  } else if (leaf.type != WireType::bytes) {
    leaf.bits = static_cast<uint64_t>(dice.integer(static_cast<int64_t>(leaf.bits)));
  } else if (dice.one_in(2)) {
    leaf.bytes = dice.pick(model.everything(Kind::leaf))->bytes;
  } else {
    const size_t size = leaf.bytes.size();
    leaf.bytes.resize(size + 16);
    auto* data = reinterpret_cast<uint8_t*>(leaf.bytes.data());
    leaf.bytes.resize(LLVMFuzzerMutate(data, size, leaf.bytes.size()));
  }
}

void mutate_list(Message& message, Message& model, Dice& dice) {
  std::vector<Message>& fields = message.fields;
  const auto place = [&] { return static_cast<ptrdiff_t>(dice.below(fields.size())); };
  const auto number = static_cast<uint32_t>(1 + dice.below(25));
  if (fields.empty() || dice.one_in(6)) {
    fields.push_back(dice.one_in(2) ? Message::integer(number, dice.integer(1))
                                    : Message::text(number, ""));
  } else if (dice.one_in(5)) {
    fields[place()].number = number;
  } else if (dice.one_in(4)) {
    std::swap(fields[place()], fields[place()]);
  } else if (dice.one_in(3)) {
    fields.erase(fields.begin() + place());
  } else if (const Message* donor = dice.pick(model.everything(message.kind));
             !donor->fields.empty()) {
    Message copy = dice.pick(donor->fields);
    fields.insert(fields.begin() + place(), std::move(copy));
  }
}

}  // namespace

void mutate_field(Message& model, Dice& dice) {
  Message& chosen = *dice.pick(model.everything());
  if (chosen.kind == Kind::leaf) {
    mutate_leaf(chosen, model, dice);
  } else {
    mutate_list(chosen, model, dice);
  }
}

size_t write_model(const Message& model, uint8_t* data, size_t capacity) {
  const std::string bytes = encode(model);
  if (bytes.size() > capacity) return 0;
  std::copy(bytes.begin(), bytes.end(), data);
  return bytes.size();
}

}  // namespace lowbit::fuzz
