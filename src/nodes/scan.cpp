// Scan and SequenceMap, which run their body once for each slice or item of their inputs.
#include <algorithm>

#include "nodes/bodies.h"
#include "nodes/control_flow.h"
#include "nodes/copy/copy.h"

namespace lowbit::nodes {
namespace {

std::vector<Body> only_body(Body body, std::vector<Value*>& inputs) {
  if (body.fault) fail(body.fault->code(), body.fault->what());
  std::vector<Body> bodies;
  adopt(std::move(body), bodies, inputs);
  return bodies;
}

TensorType without_axis(TensorType type, int64_t axis) {
  if (!type.shape) return type;
  type.shape->erase(type.shape->begin() +
                    static_cast<ptrdiff_t>(normalize_axis(axis, type.shape->size())));
  return type;
}

// The order that moves the first axis to `axis`.
AxisOrder first_axis_to(int64_t axis, size_t rank) {
  AxisOrder order = identity_order(rank);
  const auto place = static_cast<ptrdiff_t>(normalize_axis(axis, rank));
  std::rotate(order.begin(), order.begin() + 1, order.begin() + place + 1);
  return order;
}

// One scan, without a batch.
struct Scanner {
  Scanner(ScanOptions given, const std::vector<TensorType>& types, const MakeBody& make_body,
          std::vector<Value*>& node_inputs)
      : options(std::move(given)) {
    const size_t scanned = options.inputs.size();
    require(scanned >= 1 && scanned <= types.size(), "it scans ", scanned, " of ", types.size(),
            " inputs");
    require(options.declared_inputs.size() == types.size(), "the body has ",
            options.declared_inputs.size(), " inputs, but must have ", types.size());
    for (size_t i = 0; i < types.size() - scanned; ++i) {
      carried.push_back(carried_type(types[i], options.declared_inputs[i].shape));
    }
    std::vector<TensorType> body_inputs = carried;
    for (const ScanAxis& input : options.inputs) {
      body_inputs.push_back(without_axis(types[body_inputs.size()], input.axis));
    }
    bodies = only_body(make_body(body_inputs), node_inputs);
    infer(output_types(bodies[0].graph), types[carried.size()].dimension(options.inputs[0].axis));
  }

  void infer(const std::vector<TensorType>& results, int64_t length) {
    require(results.size() == carried.size() + options.outputs.size(), "the body has ",
            results.size(), " outputs, but must have ", carried.size() + options.outputs.size());
    outputs = carried;
    for (size_t i = 0; i < carried.size(); ++i) {
      require(results[i].is_tensor() && results[i].dtype == carried[i].dtype, "the body's output ",
              i, " is ", kind_of(results[i]), ", but must be ", carried[i].dtype);
    }
    for (const ScanAxis& output : options.outputs) {
      const size_t i = outputs.size();
      if_empty.push_back(empty_stack_type(results[i], options.declared_outputs[i].shape));
      std::optional<Shape>& shape = outputs.emplace_back(stacked_type(results[i], length)).shape;
      if (shape) shape = permuted(*shape, first_axis_to(output.axis, shape->size()));
    }
  }

  // The inputs end with what the body captures.
  std::vector<Tensor> run(std::span<const Tensor> inputs,
                          const ControlFlow::RunBody& run_body) const {
    const std::span scanned = inputs.subspan(carried.size(), options.inputs.size());
    const auto length_of = [&](size_t i) {
      return scanned[i].shape()[normalize_axis(options.inputs[i].axis, scanned[i].shape().size())];
    };
    const int64_t length = length_of(0);
    for (size_t i = 1; i < scanned.size(); ++i) {
      require(length_of(i) == length, "the scanned inputs have lengths ", length, " and ",
              length_of(i));
    }
    std::vector<Tensor> state(inputs.begin(), inputs.end());
    std::vector<Stack> stacks(options.outputs.size());
    for (int64_t step = 0; step < length; ++step) {
      for (size_t i = 0; i < scanned.size(); ++i) {
        const auto [axis, is_reversed] = options.inputs[i];
        state[carried.size() + i] =
            scanned[i].select(static_cast<int>(axis), is_reversed ? -1 - step : step);
      }
      std::vector<Tensor> results = run_iteration(run_body, step, state);
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(results[carried.size() + i]);
      for (size_t i = 0; i < carried.size(); ++i) {
        check_carried(results[i], carried[i], i);
        state[i] = std::move(results[i]);
      }
    }
    state.resize(carried.size());
    for (size_t i = 0; length == 0 && i < state.size(); ++i) state[i] = state[i].clone();
    for (size_t i = 0; i < stacks.size(); ++i) {
      Tensor all = stacks[i].all(if_empty[i]);
      if (options.outputs[i].is_reversed) all = all.slice(0, -1, -1 - length, -1);
      state.push_back(
          all.permute(first_axis_to(options.outputs[i].axis, all.shape().size())).contiguous());
    }
    return state;
  }

  ScanOptions options;
  std::vector<Body> bodies;  // Until the node takes them.
  std::vector<TensorType> carried;
  std::vector<TensorType> outputs;
  std::vector<TensorType> if_empty;
};

class Scan final : public ControlFlow {
 public:
  explicit Scan(Scanner& scanner)
      : ControlFlow(std::move(scanner.bodies), scanner.outputs), scanner_(std::move(scanner)) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunBody& run_body) const override {
    return scanner_.run(inputs, run_body);
  }

 private:
  Scanner scanner_;
};

class BatchedScan final : public ControlFlow {
 public:
  BatchedScan(Scanner& scanner, std::vector<TensorType> outputs, bool has_lengths)
      : ControlFlow(std::move(scanner.bodies), std::move(outputs)),
        scanner_(std::move(scanner)),
        has_lengths_(has_lengths) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunBody& run_body) const override {
    const Ints lengths = integers_of(has_lengths_ ? inputs.data() : nullptr);
    inputs = inputs.subspan(has_lengths_ ? 1 : 0);
    const size_t carried = scanner_.carried.size();
    const size_t own = carried + scanner_.options.inputs.size();
    const Shape& first = inputs[carried].shape();
    for (size_t i = own; i-- > 0;) {
      const Shape& shape = inputs[i].shape();
      const ptrdiff_t shared = i < carried ? 1 : 2;
      require(first.size() >= 2 && std::ssize(shape) >= shared &&
                  std::equal(first.begin(), first.begin() + shared, shape.begin()),
              "the inputs ", first, " and ", shape, " do not share a batch and a length");
    }
    require(!has_lengths_ || std::ssize(lengths) == first[0], "there are ", lengths.size(),
            " lengths for a batch of ", first[0]);
    std::vector<Tensor> item(inputs.begin(), inputs.end());
    std::vector<Stack> batches(scanner_.outputs.size());
    for (int64_t index = 0; index < first[0]; ++index) {
      const int64_t length = has_lengths_ ? lengths[static_cast<size_t>(index)] : first[1];
      require(!has_lengths_ || (length > 0 && length <= first[1]), "a length is ", length,
              ", but must be from 1 to ", first[1]);
      for (size_t i = 0; i < own; ++i) {
        item[i] = i < carried ? inputs[i][index] : inputs[i][index].slice(0, 0, length);
      }
      const std::vector<Tensor> results = scanner_.run(item, run_body);
      for (size_t i = 0; i < results.size(); ++i) {
        batches[i].push(i < carried ? results[i] : padded(results[i], first[1]));
      }
    }
    std::vector<Tensor> outputs(batches.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = batches[i].all(empty_stack_type(scanner_.outputs[i], {}));
    }
    return outputs;
  }

 private:
  static Tensor padded(const Tensor& steps, int64_t length) {
    Shape shape = steps.shape();
    shape[0] = length;
    Tensor whole = ops::filled(steps.dtype(), shape, 0);
    whole.slice(0, 0, steps.shape()[0]).copy_from(steps);
    return whole;
  }

  Scanner scanner_;
  bool has_lengths_;
};

class SequenceMap final : public ControlFlow {
 public:
  SequenceMap(std::vector<Body> body, const std::vector<TensorType>& outputs, size_t own_inputs)
      : ControlFlow(std::move(body), outputs), types_(outputs), own_inputs_(own_inputs) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunBody& run_body) const override {
    const size_t count = inputs[0].items().size();
    for (const Tensor& input : inputs.first(own_inputs_)) {
      require(!input.is_sequence() || input.items().size() == count, "the sequences have ", count,
              " and ", input.items().size(), " items");
    }
    std::vector<Tensor> outputs;
    outputs.reserve(types_.size());
    for (const TensorType& type : types_) outputs.push_back(Tensor::sequence(type.dtype, {}));
    std::vector<Tensor> items(inputs.begin(), inputs.end());
    for (size_t index = 0; index < count; ++index) {
      for (size_t i = 0; i < own_inputs_; ++i) {
        if (inputs[i].is_sequence()) items[i] = inputs[i].items()[index];
      }
      const std::vector<Tensor> results =
          run_iteration(run_body, static_cast<int64_t>(index), items);
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = outputs[i].appended(results[i]);
    }
    return outputs;
  }

 private:
  std::vector<TensorType> types_;
  size_t own_inputs_;
};

}  // namespace

NewOp scan_op(ScanOptions options, const MakeBody& make_body, std::vector<Value*>& inputs) {
  std::vector<TensorType> types(inputs.size());
  std::ranges::transform(inputs, types.begin(), &Value::type);
  Scanner scanner(std::move(options), types, make_body, inputs);
  return make_op<Scan>(scanner);
}

NewOp batched_scan_op(ScanOptions options, bool has_lengths, const MakeBody& make_body,
                      std::vector<Value*>& inputs) {
  std::vector<TensorType> types;
  for (size_t i = has_lengths ? 1 : 0; i < inputs.size(); ++i)
    types.push_back(without_axis(inputs[i]->type, 0));
  Scanner scanner(std::move(options), types, make_body, inputs);
  std::vector<TensorType> outputs = scanner.outputs;
  for (TensorType& type : outputs) type = stacked_type(type, kUnknown);
  return make_op<BatchedScan>(scanner, std::move(outputs), has_lengths);
}

NewOp sequence_map_op(const MakeBody& make_body, std::vector<Value*>& inputs) {
  require(inputs[0]->type.is_sequence, "the first input is ", kind_of(inputs[0]->type),
          ", but must be a sequence");
  std::vector<TensorType> items;
  for (const Value* input : inputs) {
    require(!input->type.is_optional, "an input is optional");
    items.push_back({input->type.dtype, input->type.shape});
  }
  std::vector<Body> body = only_body(make_body(items), inputs);
  std::vector<TensorType> outputs = output_types(body[0].graph);
  for (TensorType& type : outputs) {
    require(type.is_tensor(), "a result of the body is ", kind_of(type), ", but must be a tensor");
    type.is_sequence = true;
  }
  return make_op<SequenceMap>(std::move(body), outputs, items.size());
}

}  // namespace lowbit::nodes
