#include "ops/fallback/attention.h"

#include <algorithm>
#include <cmath>

#include "base/math/functions.h"
#include "base/parallel.h"
#include "ops/attention/layout.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

constexpr double kHidden = -HUGE_VAL;

/// One query.
struct Row {
  const AttentionSpec& spec;
  const AttentionLayout& layout;
  const Buffers& buffers;
  size_t unit;
  size_t head;
  size_t query;

  size_t offset(const AttentionOperand& operand, size_t row) const {
    return layout.unit_offset(operand, unit) + head * operand.head_stride +
           row * operand.row_stride;
  }

  template <typename T>
  T read(size_t input, size_t row, size_t column) const {
    const AttentionOperand& operand = layout.inputs[input];
    return static_cast<const T*>(
        buffers.inputs[input])[offset(operand, row) + column * operand.column_stride];
  }

  // In f64, where no position can overflow.
  bool sees(size_t key) const {
    size_t input = 3 + spec.masks.size();
    const auto next = [&] { return static_cast<double>(read<int64_t>(input++, 0, 0)); };
    const auto place = static_cast<double>(key);
    const double ahead = place - static_cast<double>(query) - (spec.has_positions ? next() : 0);
    return key < layout.unmasked_keys && (!spec.has_key_counts || place < next()) &&
           (spec.look_ahead < 0 || ahead <= static_cast<double>(spec.look_ahead)) &&
           (spec.look_back < 0 || -ahead <= static_cast<double>(spec.look_back));
  }

  double score(size_t key) const {
    if (!sees(key)) return kHidden;
    double sum = 0;
    for (size_t i = 0; i < layout.depth; ++i) {
      sum = std::fma(read<double>(0, query, i), read<double>(1, key, i), sum);
    }
    sum *= layout.scale;
    if (spec.softcap > 0) sum = spec.softcap * math::tanh(sum / spec.softcap);
    for (size_t input = 3; const ScoreMask& mask : spec.masks) {
      if (mask.kind == ScoreMask::add) {
        const auto addend = read<double>(input, query, key);
        sum = addend == kHidden ? kHidden : sum + addend;
      } else if ((read<uint8_t>(input, query, key) != 0) !=
                 (mask.kind == ScoreMask::keep_if_true)) {
        sum = mask.fill;
      }
      ++input;
    }
    return sum;
  }

  void attend(std::span<double> scores) const {
    double peak = std::numeric_limits<double>::lowest();
    for (size_t key = 0; key < scores.size(); ++key)
      peak = std::max(peak, scores[key] = score(key));
    if (spec.result != AttentionResult::scores) {
      double total = 0;
      for (double& value : scores) total += value = math::exp(value - peak);
      for (double& value : scores) value = total == 0 ? 0 : value / total;
    }
    double* output = static_cast<double*>(buffers.outputs[0]) + offset(layout.output, query);
    if (spec.result != AttentionResult::values) {
      std::copy(scores.begin(), scores.end(), output);
      return;
    }
    std::fill_n(output, layout.value_size, 0.0);
    for (size_t key = 0; key < scores.size(); ++key) {
      for (size_t i = 0; scores[key] != 0 && i < layout.value_size; ++i) {
        output[i] = std::fma(scores[key], read<double>(2, key, i), output[i]);
      }
    }
  }
};

}  // namespace

Step fallback_attention_step(const AttentionSpec& spec, std::span<const Shape> inputs) {
  const AttentionLayout layout(spec, inputs);
  const WorkspaceLayout workspace = {0, checked_mul(layout.keys, sizeof(double))};
  const bool is_empty = element_count(layout.output_shape) == 0;
  const size_t rows =
      is_empty ? 0 : static_cast<size_t>(element_count(layout.units)) * layout.rows();
  const auto run = [=](const Buffers& buffers, Executor& executor) {
    layout.check_key_counts(buffers);
    parallel_for(executor, rows, [&](size_t row, int thread) {
      auto* scores = reinterpret_cast<double*>(workspace.thread_part(buffers.workspace, thread));
      Row{spec,
          layout,
          buffers,
          row / layout.rows(),
          row % layout.rows() / layout.queries,
          row % layout.queries}
          .attend({scores, layout.keys});
    });
  };
  return {.output_shape = layout.output_shape,
          .kernel = "attention/loop",
          .workspace = workspace,
          .run = run};
}

}  // namespace lowbit::ops
