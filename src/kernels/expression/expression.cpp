// An interpreter whose accumulator is a tile of vectors in registers, so that the cost of decoding
// an instruction is shared between them.
#include "kernels/expression/expression.h"

#include "kernels/body.h"
#include "simd/math.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kTileVectors = 8;
constexpr size_t kTileSize = kTileVectors * kLanes;

// Vectors side by side in one row, or one below the other.
struct Tile {
  size_t row;
  size_t column;
  bool runs_down;
  size_t vectors;
  size_t lanes;
};

template <typename Element>
struct Vectors {
  Element* first;
  size_t stride;
};

struct Slots {
  Vectors<const float> operands[kMostOperands];
  size_t operand_count;
  alignas(kBytes) float memory[kMostOperands + kMostOperations][kTileSize];
  alignas(kBytes) float output[kTileSize];
};

LOWBIT_INLINE F32 maximum(F32 a, F32 b) { return -minimum(-a, -b); }

// Runs up to a `call` or the end, and returns that instruction. With no call in it, the accumulator
// can stay in registers.
[[gnu::noinline]] const Instruction* interpret(const Instruction* next, Slots& slots,
                                               Vectors<float> output) {
  using Code = Instruction::Code;
  F32 x[kTileVectors] = {};
  const auto each = [&](const auto& function) LOWBIT_INLINE_LAMBDA {
    LOWBIT_UNROLL
    for (size_t v = 0; v < kTileVectors; ++v) x[v] = function(x[v], v);
  };
  const auto with_slot = [&](const auto& function) LOWBIT_INLINE_LAMBDA {
    auto [from, stride] = next->slot < slots.operand_count
                              ? slots.operands[next->slot]
                              : Vectors<const float>{slots.memory[next->slot], kLanes};
    LOWBIT_UNROLL
    for (size_t v = 0; v < kTileVectors; ++v) x[v] = function(x[v], load<F32>(from + v * stride));
  };
  const auto with_scalar = [&](const auto& function) LOWBIT_INLINE_LAMBDA {
    each([&, alpha = splat(next->alpha)](F32 a, size_t /*v*/)
             LOWBIT_INLINE_LAMBDA { return function(a, alpha); });
  };
  const auto store_all = [&](Vectors<float> to) LOWBIT_INLINE_LAMBDA {
    LOWBIT_UNROLL
    for (size_t v = 0; v < kTileVectors; ++v) store(to.first + v * to.stride, x[v]);
  };
#define LOWBIT_COMBINE(name, formula)                                                        \
  case Code::name:                                                                           \
    with_slot([]([[maybe_unused]] F32 a, F32 b) LOWBIT_INLINE_LAMBDA { return formula; });   \
    break;                                                                                   \
  case Code::name##_scalar:                                                                  \
    with_scalar([]([[maybe_unused]] F32 a, F32 b) LOWBIT_INLINE_LAMBDA { return formula; }); \
    break
  for (;; ++next) {
    switch (next->code) {
      LOWBIT_COMBINE(load, b);
      LOWBIT_COMBINE(add, a + b);
      LOWBIT_COMBINE(subtract, a - b);
      LOWBIT_COMBINE(multiply, a * b);
      LOWBIT_COMBINE(divide, a / b);
      LOWBIT_COMBINE(minimum, minimum(a, b));
      LOWBIT_COMBINE(maximum, maximum(a, b));
      LOWBIT_COMBINE(prelu, a < 0.0F ? a * b : a);
      case Code::scale_and_shift:
        with_scalar([beta = splat(next->beta)](F32 a, F32 alpha)
                        LOWBIT_INLINE_LAMBDA { return a * alpha + beta; });
        break;
      case Code::clamp:
        with_scalar([beta = splat(next->beta)](F32 a, F32 alpha)
                        LOWBIT_INLINE_LAMBDA { return clamp(a, alpha, beta); });
        break;
      case Code::gate:
        with_scalar([beta = splat(next->beta), low = splat(next->low), high = splat(next->high)](
                        F32 a, F32 alpha)
                        LOWBIT_INLINE_LAMBDA { return a * clamp(a * alpha + beta, low, high); });
        break;
      case Code::save:
        store_all({slots.memory[next->slot], kLanes});
        break;
      case Code::call:
        store_all({slots.memory[next->slot], kLanes});
        return next;
      case Code::finish:
        store_all(output);
        return next;
    }
  }
#undef LOWBIT_COMBINE
}

// An operand that cannot be read in whole vectors is copied to `buffer`.
[[gnu::noinline]] void copy_operand(const BinaryOperand& operand, const Tile& tile, float* buffer) {
  const float* from = static_cast<const float*>(operand.data) + tile.row * operand.row_stride;
  const size_t stride = tile.runs_down ? operand.row_stride : operand.repeats ? 0 : kLanes;
  for (size_t v = 0; v < tile.vectors; ++v, from += stride) {
    store(buffer + v * kLanes,
          operand.repeats ? splat(*from) : load_lanes(from + tile.column, tile.lanes));
  }
  for (size_t v = tile.vectors; v < kTileVectors; ++v) store(buffer + v * kLanes, F32{});
}

template <bool IsWhole>
LOWBIT_INLINE void evaluate_tile(const ExpressionRows& task, Slots& slots, const Tile& tile) {
  for (size_t i = 0; i < task.operand_count; ++i) {
    const BinaryOperand& operand = task.operands[i];
    if (IsWhole && !operand.repeats) {
      slots.operands[i] = {
          static_cast<const float*>(operand.data) + tile.row * operand.row_stride + tile.column,
          tile.runs_down ? operand.row_stride : kLanes};
    } else {
      copy_operand(operand, Tile{tile}, slots.memory[i]);
      slots.operands[i] = {slots.memory[i], kLanes};
    }
  }
  const Vectors<float> output = {task.output + tile.row * task.output_stride + tile.column,
                                 tile.runs_down ? task.output_stride : kLanes};
  for (const Instruction* next = task.program;; ++next) {
    next = interpret(next, slots, IsWhole ? output : Vectors<float>{slots.output, kLanes});
    if (next->code == Instruction::Code::finish) break;
    float* values = slots.memory[next->slot];
    next->function(values, values, tile.vectors * kLanes, next->alpha, next->beta);
  }
  for (size_t v = 0; !IsWhole && v < tile.vectors; ++v) {
    store_lanes(output.first + v * output.stride, load<F32>(slots.output + v * kLanes), tile.lanes);
  }
}

template <bool Divides>
void gate_rows(const ExpressionRows& task, float divisor, float scale, float shift) {
  const Instruction& gate = task.program[1];
  const F32 alpha = splat(gate.alpha);
  const F32 beta = splat(gate.beta);
  const F32 low = splat(gate.low);
  const F32 high = splat(gate.high);
  const size_t columns = task.columns;
  const size_t input_stride = task.operands->row_stride;
  const size_t output_stride = task.output_stride;
  const auto* input = static_cast<const float*>(task.operands->data);
  float* output = task.output;
  for (size_t left = task.rows; left > 0; --left, input += input_stride, output += output_stride) {
    for_each_piece<kLanes>(columns, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
      const F32 x = load_lanes(input + at, count);
      const F32 gated = x * clamp(x * alpha + beta, low, high);
      store_lanes(output + at, (Divides ? gated / divisor : gated) * scale + shift, count);
    });
  }
}

// Hard-swish, however it was written and scaled, is common enough for a loop without decoding.
LOWBIT_INLINE bool evaluates_as_gate(const ExpressionRows& task) {
  using Code = Instruction::Code;
  const Instruction* next = task.program;
  if (task.operand_count != 1 || task.operands->repeats || next[0].code != Code::load ||
      next[1].code != Code::gate) {
    return false;
  }
  next += 2;
  const Instruction* division = next->code == Code::divide_scalar ? next++ : nullptr;
  const bool scales = next->code == Code::multiply_scalar || next->code == Code::scale_and_shift;
  const float scale = scales ? next->alpha : 1;
  const float shift = next->code == Code::scale_and_shift ? next->beta : -0.0F;
  if (next[scales ? 1 : 0].code != Code::finish) return false;
  (division != nullptr
       ? gate_rows<true>
       : gate_rows<false>)(task, division != nullptr ? division->alpha : 1, scale, shift);
  return true;
}

// Each row's whole tiles lie side by side. The columns that remain go down, unless they are too
// short.
LOWBIT_INLINE void evaluate_rows(const ExpressionRows& task) {
  if (evaluates_as_gate(task)) return;
  Slots slots;
  slots.operand_count = task.operand_count;
  const size_t across = task.columns / kTileSize * kTileSize;
  const size_t vectors_left = (task.columns - across) / kLanes;
  for (size_t top = 0; top < task.rows; top += kTileVectors) {
    const size_t rows = min(kTileVectors, task.rows - top);
    size_t column = across;
    for (size_t row = top; across > 0 && row < top + rows; ++row) {
      for (size_t at = 0; at < across; at += kTileSize) {
        evaluate_tile<true>(task, slots, {row, at, false, kTileVectors, kLanes});
      }
    }
    if (rows < vectors_left) {
      for (size_t row = top; row < top + rows; ++row) {
        evaluate_tile<false>(task, slots, {row, column, false, vectors_left, kLanes});
      }
      column += vectors_left * kLanes;
    }
    for (; rows == kTileVectors && column + kLanes <= task.columns; column += kLanes) {
      evaluate_tile<true>(task, slots, {top, column, true, kTileVectors, kLanes});
    }
    for (; column < task.columns; column += kLanes) {
      evaluate_tile<false>(task, slots,
                           {top, column, true, rows, min(kLanes, task.columns - column)});
    }
  }
}

void evaluate(const ExpressionRows& task) { evaluate_rows(ExpressionRows{task}); }

void write_activated(const OutputStage& stage, const SumBlock& block) {
  const auto& [program, lists, list_count, write_input] = stage.activation;
  write_input(stage, block);
  float* output = static_cast<float*>(block.output) + block.first_output;
  BinaryOperand operands[kMostOperands];
  operands[0] = {output, block.output_stride, false};
  for (size_t i = 0; i < list_count; ++i)
    operands[i + 1] = {lists[i] + block.first_channel, 0, false};
  const bool is_one_row = list_count == 0 && block.channels == block.output_stride;
  evaluate_rows({program, operands, list_count + 1, output, block.output_stride,
                 is_one_row ? 1 : block.rows,
                 is_one_row ? block.rows * block.channels : block.channels});
}

}  // namespace

LOWBIT_DEFINE_KERNELS(ExpressionKernels, expression) = {.evaluate = evaluate,
                                                        .write_activated = write_activated};

}  // namespace lowbit::kernels
