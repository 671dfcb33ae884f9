#include "ops/fallback/reduction.h"

#include <limits>
#include <utility>

#include "base/math/functions.h"
#include "ops/chain.h"
#include "ops/elementwise/cast.h"
#include "ops/fallback/binary_formulas.h"
#include "ops/reduce/lines.h"
#include "tensor/dtype.h"
#include "tensor/strided.h"

namespace lowbit::ops {
namespace {

double log_add_exp(double a, double b) {
  const double top = greatest(a, b);
  return std::isfinite(top) ? top + math::log1p(math::exp(-std::abs(a - b))) : top;
}

/// The least and greatest values of `type`, which `T` holds.
template <typename T>
std::pair<T, T> limits_of(DType type) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) {
    return {-Limits::infinity(), Limits::infinity()};
  } else {
    if (type == dtype_of<T>()) return {Limits::min(), Limits::max()};
    const IntegerRange range = type == DType::boolean ? IntegerRange{0, 1} : range_of(type);
    return {static_cast<T>(range.min), static_cast<T>(range.max)};
  }
}

template <typename T>
struct Accumulator {
  T identity;
  T (*combine)(T, T);
};

template <typename T>
Accumulator<T> accumulator_of(Accumulation accumulation, DType type) {
  const auto [lowest, highest] = limits_of<T>(type);
  if (accumulation == Accumulation::min) return {highest, least<T>};
  if (accumulation == Accumulation::max) return {lowest, greatest<T>};
  if (accumulation == Accumulation::product) return {1, product<T>};
  if constexpr (std::is_floating_point_v<T>) {
    if (accumulation == Accumulation::log_sum_exp) return {lowest, log_add_exp};
  }
  return {0, sum<T>};
}

/// Reduces long ranges by halves, so that the rounding error of a sum grows only with the depth.
template <typename T>
T reduce_range(Accumulator<T> accumulator, const T* input, std::span<const CopyAxis> axes,
               int64_t begin, int64_t end) {
  constexpr int64_t kLongestRun = 64;
  if (end - begin > kLongestRun) {
    const int64_t middle = begin + (end - begin) / 2;
    return accumulator.combine(reduce_range(accumulator, input, axes, begin, middle),
                               reduce_range(accumulator, input, axes, middle, end));
  }
  T total = accumulator.identity;
  for_each_offset(axes, begin, end, [&](int64_t offset, int64_t) {
    total = accumulator.combine(total, input[offset]);
  });
  return total;
}

template <typename T>
Step reduction_step(Accumulation accumulation, DType type, const std::vector<bool>& reduced,
                    const Shape& shape) {
  constexpr int64_t kGrain = 4096;
  Shape kept = shape;
  Shape merged = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) (reduced[axis] ? kept : merged)[axis] = 1;
  const Strides strides = row_major_strides(shape);
  const auto run = [accumulation, accumulator = accumulator_of<T>(accumulation, type),
                    results = element_count(kept), terms = element_count(merged),
                    outer = merge_axes(kept, strides, strides),
                    inner = merge_axes(merged, strides, strides)](const Buffers& buffers,
                                                                  Executor& executor) {
    const auto* input = static_cast<const T*>(buffers.inputs[0]);
    const auto total_from = [&](int64_t start) {
      const T total = reduce_range(accumulator, input + start, inner, 0, terms);
      const bool divides =
          accumulation == Accumulation::mean && (terms > 0 || std::is_floating_point_v<T>);
      return divides ? total / static_cast<T>(terms) : total;
    };
    parallel_ranges(executor, static_cast<size_t>(results),
                    static_cast<size_t>(kGrain / std::max<int64_t>(terms, 1)),
                    [&](size_t begin, size_t end, int) {
                      T* output = static_cast<T*>(buffers.outputs[0]) + begin;
                      for_each_offset(
                          outer, static_cast<int64_t>(begin), static_cast<int64_t>(end),
                          [&](int64_t start, int64_t) { *output++ = total_from(start); });
                    });
  };
  return {.output_shape = kept, .kernel = "reduce/loop", .run = run};
}

template <typename T>
Step scan_step(const ScanSpec& spec, const Shape& shape) {
  const auto run = [spec, accumulator = accumulator_of<T>(spec.accumulation, spec.type),
                    lines = Lines(shape, spec.axis)](const Buffers& buffers, Executor& executor) {
    lines.for_each(executor, [&](size_t line, int) {
      const size_t start = lines.start(line, lines.length);
      T total = accumulator.identity;
      for (size_t i = 0; i < lines.length; ++i) {
        const size_t at = start + (spec.is_reversed ? lines.length - 1 - i : i) * lines.stride;
        const T next = accumulator.combine(total, static_cast<const T*>(buffers.inputs[0])[at]);
        static_cast<T*>(buffers.outputs[0])[at] = spec.is_exclusive ? total : next;
        total = next;
      }
    });
  };
  return {.output_shape = shape, .kernel = "scan/loop", .run = run};
}

/// Runs a step between casts to the 64-bit type and back.
class Widened final : public Prepared {
 public:
  /// `make(T{}, shape)` gives the step for elements of type `T`.
  template <typename Make>
  Widened(DType type, const Make& make)
      : type_(type),
        wide_(is_float(type) ? DType::f64 : (type == DType::u64 ? type : DType::s64)),
        widen_(prepare_cast(type, wide_)),
        narrow_(prepare_cast(wide_, type)),
        make_([make, wide = wide_](const Shape& shape) {
          if (wide == DType::f64) return make(double{}, shape);
          return wide == DType::u64 ? make(uint64_t{}, shape) : make(int64_t{}, shape);
        }) {}

  Step reshape(std::span<const Shape> inputs) const override {
    Step step = make_(inputs[0]);
    step.operations = static_cast<double>(element_count(inputs[0]));
    if (type_ == wide_) return step;
    const Step narrow = narrow_->reshape({&step.output_shape, 1});
    return chain_steps(chain_steps(widen_->reshape(inputs), 1, wide_, step), 1, wide_, narrow);
  }

 private:
  DType type_;
  DType wide_;
  std::unique_ptr<Prepared> widen_;
  std::unique_ptr<Prepared> narrow_;
  std::function<Step(const Shape&)> make_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_fallback_reduction(Accumulation accumulation, DType type,
                                                     std::vector<bool> reduced) {
  return std::make_unique<Widened>(
      type, [accumulation, type, reduced = std::move(reduced)]<typename T>(T, const Shape& shape) {
        return reduction_step<T>(accumulation, type, reduced, shape);
      });
}

std::unique_ptr<Prepared> prepare_scan(const ScanSpec& spec) {
  return std::make_unique<Widened>(
      spec.type, [spec]<typename T>(T, const Shape& shape) { return scan_step<T>(spec, shape); });
}

}  // namespace lowbit::ops
