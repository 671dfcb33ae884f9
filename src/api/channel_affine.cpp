#include "ops/elementwise/channel_affine.h"

#include "api/executors.h"
#include "base/entry_point.h"

namespace lowbit {

ChannelAffine::ChannelAffine(const Tensor& scale, const Tensor& bias,
                             const ChannelAffineOptions& options)
    : Operator("ChannelAffine",
               entry_point("ChannelAffine",
                           [&]() -> std::shared_ptr<const ops::Prepared> {
                             return ops::prepare_channel_affine(scale, bias, options);
                           }),
               {options.type}, {options.type}) {}

void ChannelAffine::run(const Tensor& input, const Tensor& output, Executor& executor) const {
  entry_point("ChannelAffine", [&] {
    api::check_executor(executor);
    ops::run_strided_affine(prepared(), input, output, executor);
  });
}

}  // namespace lowbit
