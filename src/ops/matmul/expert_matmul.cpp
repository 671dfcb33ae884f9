// How many rows an expert gets is known only in the run, so its product is bound to a few fixed
// numbers of rows, and takes its rows in tiles of those sizes.
#include "ops/matmul/expert_matmul.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/memory_account.h"
#include "ops/chain.h"
#include "ops/fallback/matmul.h"
#include "ops/matmul/matmul.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

constexpr std::array<size_t, 4> kTiles = {64, 16, 4, 1};
// About what an expert's product and its steps take beside the weights.
constexpr size_t kExpertBytes = 4096;

// The workspace holds a tile of inputs, a tile of outputs, and then what the products need.
struct Plan {
  std::vector<std::array<Step, kTiles.size()>> experts;
  size_t rows;
  size_t selections;
  size_t input_bytes;  // Of one row.
  size_t output_bytes;

  size_t outputs_offset() const {
    return round_up(checked_mul(kTiles[0], input_bytes), kAlignment);
  }
  size_t products_offset() const {
    return outputs_offset() + round_up(checked_mul(kTiles[0], output_bytes), kAlignment);
  }
};

// `places` are indices into the selections.
void multiply_tile(const Plan& plan, const Step& step, std::span<const size_t> places,
                   const Buffers& buffers, Executor& executor) {
  const auto* input = static_cast<const std::byte*>(buffers.inputs[0]);
  auto* output = static_cast<std::byte*>(buffers.outputs[0]);
  std::byte* results = buffers.workspace + plan.outputs_offset();
  for (size_t i = 0; i < places.size(); ++i) {
    std::copy_n(input + places[i] / plan.selections * plan.input_bytes, plan.input_bytes,
                buffers.workspace + i * plan.input_bytes);
  }
  const std::array<const void*, 1> inputs = {buffers.workspace};
  const std::array<void*, 1> outputs = {results};
  step.run({inputs, outputs, buffers.workspace + plan.products_offset()}, executor);
  for (size_t i = 0; i < places.size(); ++i) {
    std::copy_n(results + i * plan.output_bytes, plan.output_bytes,
                output + places[i] * plan.output_bytes);
  }
}

void run_plan(const Plan& plan, const Buffers& buffers, Executor& executor) {
  const std::span chosen(static_cast<const int64_t*>(buffers.inputs[1]),
                         plan.rows * plan.selections);
  for (const int64_t expert : chosen) {
    require(expert >= 0 && expert < std::ssize(plan.experts), "the index ", expert,
            " is out of range for ", plan.experts.size(), " groups");
  }
  std::array<size_t, kTiles[0]> places{};
  for (size_t expert = 0; expert < plan.experts.size(); ++expert) {
    for (size_t next = 0; next < chosen.size();) {
      size_t count = 0;
      for (; next < chosen.size() && count < places.size(); ++next) {
        if (static_cast<size_t>(chosen[next]) == expert) places[count++] = next;
      }
      for (size_t tile = 0; tile < kTiles.size(); ++tile) {
        while (count >= kTiles[tile]) {
          count -= kTiles[tile];
          multiply_tile(plan, plan.experts[expert][tile],
                        std::span(places).subspan(count, kTiles[tile]), buffers, executor);
        }
      }
    }
  }
}

class PreparedExperts final : public Prepared {
 public:
  PreparedExperts(const Tensor& weights, const std::optional<Tensor>& bias)
      : type_(weights.dtype() == DType::f64 ? DType::f64 : DType::f32),
        outputs_(weights.shape()[1]),
        depth_(weights.shape()[2]) {
    check_memory(static_cast<size_t>(weights.shape()[0]), kExpertBytes);
    for (int64_t expert = 0; expert < weights.shape()[0]; ++expert) {
      const auto addends = bias ? std::optional((*bias)[expert]) : std::nullopt;
      if (type_ == DType::f64) {
        experts_.push_back(prepare_fallback_layer(weights[expert], addends));
      } else {
        experts_.push_back(prepare_matmul(weights[expert],
                                          {.input = {type_}, .output = {type_}, .bias = addends}));
      }
    }
  }

  Step reshape(std::span<const Shape> inputs) const override {
    const Shape& input = inputs[0];
    const Shape& chosen = inputs[1];
    require(input.size() == 2 && input[1] == depth_, "the input has shape ", input,
            ", but must be a matrix with ", depth_, " columns");
    require(chosen.size() == 2 && chosen[0] == input[0], "the indices have shape ", chosen,
            ", but must be a matrix with ", input[0], " rows");
    Plan plan{{},
              static_cast<size_t>(chosen[0]),
              static_cast<size_t>(chosen[1]),
              storage_size(type_, depth_),
              storage_size(type_, outputs_)};
    Step step{.output_shape = {chosen[0], chosen[1], outputs_}, .checks_indices = true};
    for (const std::unique_ptr<Prepared>& expert : experts_) {
      for (size_t tile = 0; Step & bound : plan.experts.emplace_back()) {
        bound = expert->reshape(std::array{Shape{static_cast<int64_t>(kTiles[tile++]), depth_}});
        step.workspace = room_for_either(step.workspace, bound.workspace);
        step.kernel = "experts " + bound.kernel;
        step.operations = bound.operations * static_cast<double>(plan.rows * plan.selections);
      }
    }
    step.workspace.shared = checked_add(step.workspace.shared, plan.products_offset());
    step.run = [plan = std::move(plan)](const Buffers& buffers, Executor& executor) {
      run_plan(plan, buffers, executor);
    };
    return step;
  }

 private:
  DType type_;
  int64_t outputs_;
  int64_t depth_;
  std::vector<std::unique_ptr<Prepared>> experts_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_expert_matmul(const Tensor& weights,
                                                const std::optional<Tensor>& bias) {
  const Shape expected(weights.shape().begin(), weights.shape().begin() + 2);
  if (bias) {
    require(bias->shape() == expected, "the bias has shape ", bias->shape(), ", but must have ",
            expected);
  }
  return std::make_unique<PreparedExperts>(weights, bias);
}

}  // namespace lowbit::ops
