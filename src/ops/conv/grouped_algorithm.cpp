// Few 8-bit channels per group, on kernels/grouped. Groups of two pair up into groups of four, with
// zeros where they do not meet.
//
// The kernel knows no weight zero points. `w - w_zp` is packed instead; where that does not fit s8
// it is split into two or three parts that do, and the window is passed over once for each. The sum
// is the same integer.
#include <algorithm>

#include "ops/conv/algorithm.h"
#include "ops/conv/grouped_schedule.h"

namespace lowbit::ops {
namespace {

class GroupedAlgorithm final : public ConvolutionAlgorithm {
 public:
  GroupedAlgorithm(const Layer& layer, const int8_t* filters)
      : layer_(layer),
        chunk_channels_(layer.table.grouped.chunk_channels),
        chunks_(ceil_div(layer.shape.outputs(), chunk_channels_)),
        quads_(ceil_div(layer.shape.group_inputs, 4)),
        parts_(layer.weight_parts(filters)),
        part_bytes_(layer.shape.taps * quads_ * 4 * chunk_channels_),
        initial_sums_(chunks_ * chunk_channels_) {
    for (size_t output = 0; output < layer.shape.outputs(); ++output) {
      const size_t channel = output % chunk_channels_;
      initial_sums_[output - channel + channel % 4 * (chunk_channels_ / 4) + channel / 4] =
          layer.arithmetic.initial_sums()[output];
    }
    AlignedBuffer weights = AlignedBuffer::zeroed(chunks_ * parts_ * part_bytes_);
    for_each_weight([&](size_t output, size_t index, size_t place) {
      int8_t* packed = weights.as<int8_t>() + place;
      int32_t rest = layer.centred_weight(filters, output, index);
      for (size_t part = 0; part < parts_; ++part, packed += part_bytes_) {
        *packed = static_cast<int8_t>(std::clamp(rest, -128, 127));
        rest -= *packed;
      }
    });
    weights_ = WeightBuffer(std::move(weights));
  }

  Step reshape(const WindowGeometry& geometry) const override {
    return grouped_step(layer_,
                        {layer_.table.grouped, quads_, parts_, weights_.data(),
                         parts_ * part_bytes_, initial_sums_.data()},
                        geometry);
  }

  Tensor unpack() const override {
    Tensor filters = empty_filters(DType::s8, layer_.shape);
    auto* plain = filters.data<int8_t>();
    for_each_weight([&](size_t output, size_t index, size_t place) {
      const int8_t* packed = weights_.as<int8_t>() + place;
      int32_t weight = layer_.arithmetic.weight_zero_points()[output];
      for (size_t part = 0; part < parts_; ++part) weight += packed[part * part_bytes_];
      plain[output * layer_.shape.depth() + index] = static_cast<int8_t>(weight);
    });
    return filters;
  }

 private:
  // Calls `visit(output, index in its filter, place of its first part)`.
  template <typename Visit>
  void for_each_weight(const Visit& visit) const {
    const size_t width = layer_.shape.group_inputs;
    for (size_t output = 0; output < layer_.shape.outputs(); ++output) {
      const size_t channel = output % chunk_channels_;
      const size_t lane = channel / 4;
      for (size_t input = 0; input < width; ++input) {
        const size_t source = channel / width * width + input;
        size_t round = 0;
        while (kernels::source_lane(lane, round, quads_) != source / 4) ++round;
        const size_t place = output / chunk_channels_ * parts_ * part_bytes_ +
                             (round * 4 + channel % 4) * chunk_channels_ + lane * 4 + source % 4;
        for (size_t tap = 0; tap < layer_.shape.taps; ++tap) {
          visit(output, tap * width + input, place + tap * quads_ * 4 * chunk_channels_);
        }
      }
    }
  }

  const Layer& layer_;
  size_t chunk_channels_;
  size_t chunks_;
  size_t quads_;
  size_t parts_;
  size_t part_bytes_;
  std::vector<int32_t> initial_sums_;
  WeightBuffer weights_;
};

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_grouped_algorithm(const Layer& layer,
                                                             const Tensor& filters) {
  const size_t width = layer.shape.group_inputs;
  if (!layer.arithmetic.is_integer() || layer.shape.group_outputs != width ||
      (width != 2 && width != 4 && width != 8 && width != 16)) {
    return nullptr;
  }
  return std::make_unique<GroupedAlgorithm>(layer, filters.data<int8_t>());
}

}  // namespace lowbit::ops
