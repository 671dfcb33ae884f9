// Changes to a model that keep it well formed enough to get past the parser.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuzz/message.h"
#include "fuzz/values.h"

namespace lowbit::fuzz {

/// A field of our own in an initializer. With it, the `model` target makes an input of the tensor.
constexpr uint32_t kTensorRole = 1000;
enum class Role : uint8_t { constant, fixed_shape, free_shape, no_rank };

/// Changes, repeats, moves or drops any one field.
void mutate_field(Message& model, Dice& dice);
/// Changes a tensor's elements, shape, type or role. Its data stays as long as its shape says.
void mutate_tensors(Message& model, Dice& dice);
/// Changes a node, its attributes or its edges, or adds or removes one.
void mutate_nodes(Message& model, Dice& dice);
/// Appends another model's graph, and lets it read a value of this one.
void graft(Message& model, Message other, Dice& dice);

/// Writes a model for libFuzzer. Returns its size, or 0 if it does not fit.
size_t write_model(const Message& model, uint8_t* data, size_t capacity);

}  // namespace lowbit::fuzz
