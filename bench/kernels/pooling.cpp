#include "ops/image/pooling.h"

#include "steps.h"

namespace lowbit::bench {
namespace {

const bool registered = [] {
  const ops::Window window = {.kernel = {3, 3}, .strides = {2, 2}, .padding = {1, 1, 1, 1}};
  const Shape image = {1, 112, 112, 64};
  for (const DType type : {DType::f32, DType::u8}) {
    add_step_case("max_pool/3x3s2/112x112x64", type, {image}, [=](const auto& table) {
      return ops::prepare_max_pool({window, type}, table);
    });
    add_step_case("average_pool/3x3s2/112x112x64", type, {image}, [=](const auto& table) {
      return ops::prepare_average_pool({window, {type}, {type}}, table);
    });
  }
  return true;
}();

}  // namespace
}  // namespace lowbit::bench
