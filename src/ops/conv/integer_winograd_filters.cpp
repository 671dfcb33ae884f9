#include "ops/conv/integer_winograd_filters.h"

#include <algorithm>
#include <array>

namespace lowbit::ops {
namespace {

using Factors = std::array<int32_t, 3>;
constexpr std::array<Factors, 4> kTwo = {{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};
constexpr std::array<Factors, 6> kFour = {
    {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};

// Inputs are from 0 to 255, so the extremes come from the weights of one sign.
bool sums_fit(const std::vector<int32_t>& filter, size_t tile) {
  int64_t positive = 0;
  int64_t negative = 0;
  for (const int32_t weight : filter) {
    positive += std::max(weight, 0);
    negative -= std::min(weight, 0);
  }
  return 255 * std::max(positive, negative) < int64_t{1} << (tile == 2 ? 29 : 25);
}

// Rows of weights are padded to this, so that loops over them vectorise.
constexpr size_t kChannelPiece = 8;

// Combines three neighbouring rows of `count` values.
void combine(Factors factors, const int32_t* __restrict from, size_t count,
             int32_t* __restrict to) {
  for (size_t piece = 0; piece < count;
       piece += kChannelPiece, from += kChannelPiece, to += kChannelPiece) {
    for (size_t i = 0; i < kChannelPiece; ++i) {
      to[i] =
          factors[0] * from[i] + factors[1] * from[count + i] + factors[2] * from[2 * count + i];
    }
  }
}

}  // namespace

std::optional<Tensor> exactly_transformed(const Layer& layer, const int8_t* filters, size_t tile) {
  const auto points = tile == 2 ? std::span<const Factors>(kTwo) : std::span<const Factors>(kFour);
  const size_t inputs = layer.shape.group_inputs;
  const size_t even_inputs = round_up(inputs, 2);
  const size_t stride = round_up(inputs, kChannelPiece);
  const size_t size = points.size() * points.size() * even_inputs;
  Tensor transformed = Tensor::empty(
      DType::s16, {static_cast<int64_t>(layer.shape.outputs()), static_cast<int64_t>(size)});
  auto* to = transformed.data<int16_t>();
  std::vector<int32_t> filter(9 * stride);
  std::vector<int32_t> column(3 * stride);
  std::vector<int32_t> position(stride);
  int32_t lost_bits = 0;
  for (size_t output = 0; output < layer.shape.outputs(); ++output) {
    for (size_t tap = 0; tap < 9; ++tap) {
      for (size_t i = 0; i < inputs; ++i) {
        filter[tap * stride + i] = layer.centred_weight(filters, output, tap * inputs + i);
      }
    }
    if (!sums_fit(filter, tile)) return {};
    for (const Factors& across : points) {
      for (size_t row = 0; row < 3; ++row) {
        combine(across, &filter[row * 3 * stride], stride, &column[row * stride]);
      }
      for (const Factors& down : points) {
        combine(down, column.data(), stride, position.data());
        for (size_t i = 0; i < even_inputs; ++i, ++to) {
          *to = static_cast<int16_t>(position[i]);
          lost_bits |= *to ^ position[i];
        }
      }
    }
  }
  return lost_bits == 0 ? std::optional(transformed) : std::nullopt;
}

}  // namespace lowbit::ops
