// A model's inputs and outputs, and checking a call against them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lowbit/session.h"

namespace lowbit::api {

/// A tensor for each of a model's inputs or outputs, in order.
using TensorList = std::span<const Tensor* const>;

class Signature {
 public:
  /// `role` is "input" or "output".
  Signature(const char* role, std::vector<ValueInfo> values);

  const std::vector<ValueInfo>& values() const { return values_; }

  bool contains(std::string_view name) const { return indices_.contains(name); }
  /// Throws, listing the names, if there is no such value.
  size_t index_of(std::string_view name) const;

  /// Throws unless `feeds` has every value that is not optional, with its type and shape, and no
  /// other.
  void check(const NamedTensors& feeds) const;
  void check(TensorList feeds) const;

  /// Throws unless each buffer is plain, contiguous memory of a value's type, and overlaps no other
  /// and no feed.
  void check_buffers(const NamedTensors& buffers, const NamedTensors& feeds) const;
  void check_buffers(TensorList buffers, const Signature& inputs, TensorList feeds) const;

  /// Tensors of ones. A value that is not in `shapes` has 1 for each free axis. A sequence has one
  /// such item.
  NamedTensors stand_ins(const std::map<std::string, Shape>& shapes) const;

 private:
  std::string names() const;
  void check_count(TensorList tensors) const;

  const char* role_;
  std::vector<ValueInfo> values_;
  std::map<std::string, size_t, std::less<>> indices_;
};

}  // namespace lowbit::api
