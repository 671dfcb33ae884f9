#include "ops/elementwise/binary.h"
#include "ops/elementwise/channel_affine.h"
#include "ops/elementwise/clip.h"
#include "ops/reduce/softmax.h"
#include "steps.h"

namespace lowbit::bench {
namespace {

const Shape kImage = {1, 56, 56, 64};

void add_affine_case(DType type) {
  add_step_case("channel_affine/56x56x64", type, {kImage}, [=](const auto& table) {
    std::vector<float> values(64, 0.5F);
    const Tensor weights = Tensor::wrap(values.data(), DType::f32, {64});
    return ops::prepare_channel_affine(weights, weights, {.type = type}, table);
  });
}

void add_f32_cases() {
  const DType type = DType::f32;
  const auto add = [=](const auto& table) { return ops::prepare_binary({.type = type}, table); };
  add_step_case("add/56x56x64", type, {kImage, kImage}, add);
  add_step_case("add/56x56x64+64", type, {kImage, {64}}, add);
  for (const int64_t axis : {1, 2}) {
    add_step_case(text("softmax/12x128x128/axis", axis), type, {{12, 128, 128}},
                  [=](const auto& table) {
                    return ops::prepare_softmax({type, axis}, table);
                  });
  }
}

const bool registered = [] {
  add_f32_cases();
  add_affine_case(DType::f32);
  add_affine_case(DType::f16);
  add_step_case("add/56x56x64", DType::u8, {kImage, kImage}, [](const auto& table) {
    const Encoding input = {DType::u8, 0.1F, 128};
    return ops::prepare_quantized_add({input, input, {DType::u8, 0.15F, 0}}, table);
  });
  for (const DType type : {DType::f32, DType::u8}) {
    add_step_case("clip/56x56x64", type, {kImage}, [=](const auto& table) {
      return ops::prepare_clip({type}, {0, 6}, table);
    });
  }
  return true;
}();

}  // namespace
}  // namespace lowbit::bench
