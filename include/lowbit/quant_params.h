#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lowbit/dtype.h"
#include "lowbit/export.h"

namespace lowbit {

/// How the elements of an operator's input or output stand for real numbers:
/// `real = (element - zero_point) * scale`. Float types ignore scale and zero point.
struct Encoding {
  DType type = DType::f32;
  float scale = 1.0F;
  int32_t zero_point = 0;

  friend bool operator==(const Encoding&, const Encoding&) = default;
};

enum class Granularity : uint8_t { per_tensor, per_channel, per_block };

/// The scales and zero points of a quantized tensor. They read back as given; arithmetic uses the
/// scales rounded to f32, which must be finite. Quantizing also needs them to be positive.
class LOWBIT_API QuantParams {
 public:
  static QuantParams per_tensor(double scale, int64_t zero_point);
  /// One scale and zero point for each index along `axis`.
  static QuantParams per_channel(std::vector<double> scales, std::vector<int64_t> zero_points,
                                 int axis);
  /// One scale and zero point for each run of `block_size` elements along `axis`. They are laid out
  /// like the tensor, row-major, with that axis shortened to its number of blocks.
  static QuantParams per_block(std::vector<double> scales, std::vector<int64_t> zero_points,
                               int axis, int64_t block_size);

  /// Per-tensor parameters that spread the values of `type` over `min` to `max`, widened to hold
  /// zero, which stays exact. Symmetric ones put zero in the middle of the type's range.
  static QuantParams from_range(double min, double max, DType type, bool symmetric = false);

  Granularity granularity() const noexcept { return granularity_; }
  std::span<const double> scales() const noexcept { return values_->scales; }
  std::span<const int64_t> zero_points() const noexcept { return values_->zero_points; }
  /// Both throw unless the parameters are per tensor.
  double scale() const;
  int64_t zero_point() const;
  int axis() const noexcept { return axis_; }
  int64_t block_size() const noexcept { return block_size_; }

  bool operator==(const QuantParams& other) const noexcept;

  // Copies share the values. Moving copies too, so that no object is ever left without them.
  QuantParams(const QuantParams&) = default;
  QuantParams& operator=(const QuantParams&) = default;

 private:
  struct Values {
    std::vector<double> scales;
    std::vector<int64_t> zero_points;
  };

  QuantParams(Granularity granularity, std::vector<double> scales, std::vector<int64_t> zero_points,
              int axis, int64_t block_size);

  Granularity granularity_ = Granularity::per_tensor;
  std::shared_ptr<const Values> values_;
  int axis_ = 0;
  int64_t block_size_ = 0;
};

}  // namespace lowbit
