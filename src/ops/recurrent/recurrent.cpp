// The products with the input weights are made for all time steps at once. Each step then adds its
// product with the state weights to them, as a residual. A GRU's candidate has products of its own,
// because the reset gate comes between. The states live in the outputs that return them.
#include "ops/recurrent/recurrent.h"

#include <algorithm>
#include <array>
#include <variant>

#include "base/error.h"
#include "base/parallel.h"
#include "ops/chain.h"
#include "ops/fallback/matmul.h"
#include "ops/matmul/dynamic_matmul.h"
#include "ops/matmul/matmul.h"
#include "ops/matmul/quantized_matmul.h"
#include "ops/recurrent/cells.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

constexpr size_t kCellGrain = 4096;  // The fewest gate values that repay waking a thread.

// The two products for some of the gates.
template <typename Product>
struct Products {
  Product input;
  Product state;
};

struct Layer {
  bool is_reversed;
  std::variant<Cells<float>, Cells<double>> cells;
  Products<std::unique_ptr<Prepared>> gates;
  Products<std::unique_ptr<Prepared>> candidate;  // Of a GRU.
};

std::unique_ptr<Prepared> prepare_by_rows(const Tensor& weights, ProductSpec product,
                                          const kernels::Table& table) {
  const QuantParams& params = weights.quant_params();
  QuantizedMatMulSpec spec{std::move(product)};
  const bool has_blocks = params.granularity() == Granularity::per_block;
  require(params.granularity() == Granularity::per_tensor || params.axis() == (has_blocks ? 1 : 0),
          "the weights need a scale for each row, or blocks along the rows");
  if (has_blocks) {
    spec.blocks = params;
  } else {
    spec.product.weight_scales.assign(params.scales().begin(), params.scales().end());
    spec.product.weight_zero_points.assign(params.zero_points().begin(),
                                           params.zero_points().end());
  }
  return prepare_quantized_matmul(weights.int_repr(), spec, table);
}

// The rows of the gates, then those of any candidate. The first end on a whole byte.
Tensor unpack_rows(const Prepared& gates, const Prepared* candidate) {
  Tensor first = static_cast<const PreparedProduct&>(gates).unpack();
  if (candidate == nullptr) return first;
  const Tensor rest = static_cast<const PreparedProduct*>(candidate)->unpack();
  const int64_t rows = rest.shape()[0];
  Tensor all = Tensor::empty(first.dtype(), {3 * rows, rest.size() / rows});
  auto* bytes = static_cast<std::byte*>(all.raw_data());
  bytes = std::copy_n(static_cast<const std::byte*>(first.raw_data()), first.byte_size(), bytes);
  std::copy_n(static_cast<const std::byte*>(rest.raw_data()), rest.byte_size(), bytes);
  return all;
}

Products<std::unique_ptr<Prepared>> pack(const RecurrentDirection& direction, int64_t first,
                                         int64_t end, const kernels::Table& table) {
  ProductSpec input{.input = {DType::f32}, .output = {DType::f32}};
  ProductSpec state = input;
  if (direction.bias) {
    const int64_t half = direction.bias->size() / 2;
    input.bias = direction.bias->slice(0, first, end);
    state.bias = direction.bias->slice(0, half + first, half + end);
  }
  if (first == 0) state.residual = Residual{{DType::f32}, {DType::f32}};
  const auto prepare = [&](const Tensor& all, const RecurrentScales& levels,
                           ProductSpec spec) -> std::unique_ptr<Prepared> {
    const Tensor weights = all.slice(0, first, end);
    if (weights.dtype() == DType::f64) return prepare_fallback_layer(weights, spec.bias);
    if (is_float(weights.dtype())) return prepare_matmul(weights, spec, table);
    if (weights.is_quantized()) return prepare_by_rows(weights, std::move(spec), table);
    spec.weight_scales = levels.scales;
    spec.weight_zero_points = levels.zero_points;
    return prepare_quantizing_matmul(weights, std::move(spec), table);
  };
  return {prepare(direction.input_weights, direction.input_scales, input),
          prepare(direction.state_weights, direction.state_scales, state)};
}

// A layer bound to a sequence length and a batch.
struct Pass {
  const Layer* layer;
  Products<Step> gates;
  Products<Step> candidate;
};

struct Sizes {
  size_t time;
  size_t batch;
  size_t hidden;
  size_t gates;    // The values of one sequence and step, without a GRU's candidate.
  size_t element;  // In bytes.
};

// Offsets in the workspace.
struct Scratch {
  size_t input_gates = 0;
  size_t input_candidates = 0;
  size_t gates = 0;
  size_t candidates = 0;
  size_t reset = 0;
  size_t products = 0;
};

Scratch lay_out(const Sizes& sizes, Cell cell) {
  size_t end = 0;
  const auto take = [&](size_t steps, size_t width) {
    const size_t bytes = checked_mul(checked_mul(steps, sizes.batch), width * sizes.element);
    const size_t begin = end;
    end = checked_add(end, round_up(bytes, kAlignment));
    return begin;
  };
  const size_t extra = cell == Cell::gru ? sizes.hidden : 0;
  return {take(sizes.time, sizes.gates),
          take(sizes.time, extra),
          take(1, sizes.gates),
          take(1, extra),
          take(1, extra),
          end};
}

// One direction's run.
template <typename T>
struct Sweep {
  const Pass& pass;
  const RecurrentOptions& options;
  const Sizes& sizes;
  const Scratch& scratch;
  std::byte* workspace;
  Executor& executor;
  const int32_t* lengths;
  T* hidden;
  T* cell;

  T* at(size_t offset) const { return reinterpret_cast<T*>(workspace + offset); }

  bool is_active(size_t time, size_t row) const {
    return !lengths || time < static_cast<size_t>(lengths[row]);
  }

  void multiply(const Step& step, const void* input, const T* residual, void* output) const {
    const std::array<const void*, 2> inputs = {input, residual};
    const std::array outputs = {output};
    step.run({std::span(inputs).first(residual ? 2 : 1), outputs, workspace + scratch.products},
             executor);
  }

  // Calls `body(gates, offset)` with each running sequence's gates, and its offset in a state.
  template <typename Body>
  void for_each_row(size_t time, const Body& body) const {
    const size_t grain = ceil_div(kCellGrain, sizes.gates);
    parallel_ranges(executor, sizes.batch, grain, [&](size_t begin, size_t end, int) {
      for (size_t row = begin; row < end; ++row) {
        if (is_active(time, row)) body(at(scratch.gates) + row * sizes.gates, row * sizes.hidden);
      }
    });
  }

  void gru_step(size_t time) const {
    const auto& cells = std::get<Cells<T>>(pass.layer->cells);
    const T* addends = at(scratch.input_candidates) + time * sizes.batch * sizes.hidden;
    T* candidates = at(scratch.candidates);
    if (options.linear_before_reset) {
      multiply(pass.candidate.state, hidden, nullptr, candidates);
    } else {
      for_each_row(time, [&](T* gates, size_t offset) {
        cells.gru_reset(gates, hidden + offset, at(scratch.reset) + offset);
      });
      multiply(pass.candidate.state, at(scratch.reset), nullptr, candidates);
    }
    for_each_row(time, [&](T* gates, size_t offset) {
      T* candidate = candidates + offset;
      if (options.linear_before_reset) cells.gru_reset(gates, candidate, candidate);
      cells.gru_update(gates, candidate, addends + offset, hidden + offset);
    });
  }

  void step(size_t time) const {
    const auto& cells = std::get<Cells<T>>(pass.layer->cells);
    const T* from_input = at(scratch.input_gates) + time * sizes.batch * sizes.gates;
    multiply(pass.gates.state, hidden, from_input, at(scratch.gates));
    if (options.cell == Cell::gru) return gru_step(time);
    for_each_row(time, [&](T* gates, size_t offset) {
      if (options.cell == Cell::rnn) return cells.rnn(gates, hidden + offset);
      cells.lstm(gates, hidden + offset, cell + offset);
    });
  }

  // `stride` is the distance between the outputs of two time steps.
  void run(const void* input, T* outputs, size_t stride) const {
    multiply(pass.gates.input, input, nullptr, at(scratch.input_gates));
    if (options.cell == Cell::gru) {
      multiply(pass.candidate.input, input, nullptr, at(scratch.input_candidates));
      // The rows of sequences that have ended are multiplied too.
      std::fill_n(at(scratch.reset), sizes.batch * sizes.hidden, T{0});
    }
    for (size_t count = 0; count < sizes.time; ++count) {
      const size_t time = pass.layer->is_reversed ? sizes.time - 1 - count : count;
      step(time);
      T* output = outputs + time * stride;
      std::copy_n(hidden, sizes.batch * sizes.hidden, output);
      for (size_t row = 0; row < sizes.batch; ++row) {
        if (!is_active(time, row)) std::fill_n(output + row * sizes.hidden, sizes.hidden, T{0});
      }
    }
  }
};

template <typename T>
void start_state(const void* initial, T* state, size_t count) {
  if (initial) {
    std::copy_n(static_cast<const T*>(initial), count, state);
  } else {
    std::fill_n(state, count, T{0});
  }
}

template <typename T>
void run_passes(const std::vector<Pass>& passes, const RecurrentOptions& options,
                const Sizes& sizes, const Buffers& buffers, Executor& executor) {
  size_t next = 1;
  const auto input_if = [&](bool is_there) { return is_there ? buffers.inputs[next++] : nullptr; };
  const auto* lengths = static_cast<const int32_t*>(input_if(options.has_lengths));
  for (size_t row = 0; lengths && row < sizes.batch; ++row) {
    require(lengths[row] >= 0 && static_cast<size_t>(lengths[row]) <= sizes.time,
            "a sequence has length ", lengths[row], ", but the input has ", sizes.time, " steps");
  }
  const size_t state_size = sizes.batch * sizes.hidden;
  const size_t stride = passes.size() * state_size;
  auto* outputs = static_cast<T*>(buffers.outputs[0]);
  auto* hidden = static_cast<T*>(buffers.outputs[1]);
  auto* cell = options.cell == Cell::lstm ? static_cast<T*>(buffers.outputs[2]) : nullptr;
  start_state(input_if(options.has_initial_hidden), hidden, stride);
  if (cell) start_state(input_if(options.has_initial_cell), cell, stride);
  if (sizes.time == 0 || state_size == 0) return;

  const Scratch scratch = lay_out(sizes, options.cell);
  for (size_t offset = 0; const Pass& pass : passes) {
    const Sweep<T> sweep{pass,    options,           sizes,
                         scratch, buffers.workspace, executor,
                         lengths, hidden + offset,   cell ? cell + offset : nullptr};
    sweep.run(buffers.inputs[0], outputs + offset, stride);
    offset += state_size;
  }
}

class PreparedRecurrent final : public PreparedRecurrentLayer {
 public:
  PreparedRecurrent(const std::vector<RecurrentDirection>& directions,
                    const RecurrentOptions& options, const kernels::Table& table)
      : options_(options),
        type_(directions[0].state_weights.dtype() == DType::f64 ? DType::f64 : DType::f32),
        hidden_(directions[0].state_weights.shape()[1]),
        gates_((options.cell == Cell::gru ? 2 : gate_count(options.cell)) * hidden_) {
    for (const RecurrentDirection& direction : directions) {
      using AnyCells = decltype(Layer::cells);
      layers_.push_back({direction.is_reversed,
                         type_ == DType::f64 ? AnyCells(Cells<double>(direction, options, table))
                                             : AnyCells(Cells<float>(direction, options, table)),
                         pack(direction, 0, gates_, table),
                         {}});
      if (options.cell != Cell::gru) continue;
      layers_.back().candidate = pack(direction, gates_, gates_ + hidden_, table);
    }
  }

  Step reshape(std::span<const Shape> inputs) const override {
    check_shapes(inputs);
    const Shape& input = inputs[0];
    const Sizes sizes{static_cast<size_t>(input[0]), static_cast<size_t>(input[1]),
                      static_cast<size_t>(hidden_), static_cast<size_t>(gates_),
                      element_size(type_)};
    Step step;
    step.output_shape = {input[0], std::ssize(layers_), input[1], hidden_};
    const std::vector<Shape> states = {{input[1], hidden_}, {input[1], gates_}};
    const auto bind = [&](const Products<std::unique_ptr<Prepared>>& products) {
      if (!products.input) return Products<Step>{};
      Products<Step> bound{products.input->reshape(inputs.first(1)),
                           products.state->reshape(states)};
      step.workspace = room_for_either(
          step.workspace, room_for_either(bound.input.workspace, bound.state.workspace));
      step.operations +=
          bound.input.operations + bound.state.operations * static_cast<double>(sizes.time);
      return bound;
    };
    std::vector<Pass> passes;
    passes.reserve(layers_.size());
    for (const Layer& layer : layers_) {
      passes.push_back({&layer, bind(layer.gates), bind(layer.candidate)});
    }
    step.kernel = "recurrent " + passes[0].gates.state.kernel;
    step.workspace.shared =
        checked_add(step.workspace.shared, lay_out(sizes, options_.cell).products);
    step.run = [this, sizes, passes = std::move(passes)](const Buffers& buffers,
                                                         Executor& executor) {
      (type_ == DType::f64 ? run_passes<double> : run_passes<float>)(passes, options_, sizes,
                                                                     buffers, executor);
    };
    return step;
  }

  std::array<Tensor, 2> unpack(size_t direction) const override {
    require(type_ == DType::f32, "a layer in f64 cannot give its weights");
    const Layer& layer = layers_.at(direction);
    return {unpack_rows(*layer.gates.input, layer.candidate.input.get()),
            unpack_rows(*layer.gates.state, layer.candidate.state.get())};
  }

 private:
  void check_shapes(std::span<const Shape> inputs) const {
    require(inputs[0].size() == 3, "the input has shape ", inputs[0], ", but must have rank 3");
    const int64_t batch = inputs[0][1];
    for (size_t i = 1; i < inputs.size(); ++i) {
      const bool is_lengths = i == 1 && options_.has_lengths;
      const Shape expected = is_lengths ? Shape{batch} : Shape{std::ssize(layers_), batch, hidden_};
      require(inputs[i] == expected, is_lengths ? "the list of lengths" : "an initial state",
              " has shape ", inputs[i], ", but must have ", expected);
    }
  }

  RecurrentOptions options_;
  DType type_;
  int64_t hidden_;
  int64_t gates_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<PreparedRecurrentLayer> prepare_recurrent(
    const std::vector<RecurrentDirection>& directions, const RecurrentOptions& options,
    const kernels::Table& table) {
  return std::make_unique<PreparedRecurrent>(directions, options, table);
}

}  // namespace lowbit::ops
