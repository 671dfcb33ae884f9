// A slot is what an execution knows of one value of its program: its shape and its memory.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/program.h"

namespace lowbit::runtime {

/// Stores shapes so that slots can share them. Most values have the same shape as a recent one, so
/// a few entries serve a whole model and stay in the cache.
class ShapeTable {
 public:
  using Id = uint32_t;

  /// An equal shape that was added lately, or else a new one. Throws if it is beyond the limits.
  Id find_or_add(const Shape& shape);
  Id add(const Shape& shape);
  void replace(Id id, const Shape& shape);

  /// Valid until a shape is added.
  const Shape& operator[](Id id) const { return entries_[id].shape; }
  int64_t elements(Id id) const { return entries_[id].elements; }

  Id size() const { return size_; }
  /// Forgets the later shapes, but keeps their memory.
  void truncate(Id size) { size_ = size; }

 private:
  struct Entry {
    Shape shape;
    int64_t elements = 0;
  };

  std::vector<Entry> entries_;
  Id size_ = 0;
};

struct Slot {
  void* data = nullptr;
  /// The value's tensor, if it lives outside the arena: a constant, a feed or `owned`.
  const Tensor* tensor = nullptr;
  std::unique_ptr<Tensor> owned;
  /// The caller's memory for it, in this run.
  const Tensor* destination = nullptr;
  ShapeTable::Id shape = 0;
  /// Used while planning: the first slot of the buffer that this one lives in, and for that root,
  /// the buffer's index.
  SlotId root = 0;
  uint32_t storage = 0;
  /// Nothing but this run refers to `owned`, so the caller may have it.
  bool is_fresh = false;

  void refer_to(const Tensor& other) {
    tensor = &other;
    data = other.raw_data();
  }
  void own(Tensor other) {
    owned = std::make_unique<Tensor>(std::move(other));
    refer_to(*owned);
  }
};

class Slots {
 public:
  /// Fills in the constants. Each input gets a shape of its own, to be replaced when it is fed.
  explicit Slots(const Program& program);

  Slot& operator[](SlotId slot) { return slots_[slot]; }
  const Slot& operator[](SlotId slot) const { return slots_[slot]; }

  ShapeTable& shapes() { return shapes_; }
  const Shape& shape(SlotId slot) const { return shapes_[slots_[slot].shape]; }
  /// Valid until the next call, or until a shape is added.
  std::span<const Shape> shapes_of(std::span<const Operand> operands);

 private:
  std::vector<Slot> slots_;
  ShapeTable shapes_;
  std::vector<Shape> operand_shapes_;
};

}  // namespace lowbit::runtime
