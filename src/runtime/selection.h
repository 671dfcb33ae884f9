// The part of a program that some of its outputs need.
#pragma once

#include <vector>

#include "runtime/program.h"

namespace lowbit::runtime {

class Selection {
 public:
  /// The whole program.
  Selection() = default;
  /// `outputs` tells for each whether it is wanted; an empty list means all.
  Selection(const Program& program, std::vector<bool> outputs);

  const std::vector<bool>& outputs() const { return outputs_; }

  When when(const Program& program, size_t instruction) const {
    return outputs_.empty() ? program.instructions()[instruction].when : when_[instruction];
  }
  /// Whether a value that the whole program reads is still read, and so is there.
  bool reads(SlotId slot) const { return outputs_.empty() || is_read_[slot]; }

 private:
  std::vector<bool> outputs_;
  std::vector<When> when_;
  std::vector<bool> is_read_;
};

}  // namespace lowbit::runtime
