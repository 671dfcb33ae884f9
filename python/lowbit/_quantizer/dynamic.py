"""Dynamic int8: products whose inputs get a scale for each row as the model runs.

docs/numerics.md has the formulas, and the runtime's passes `row_quantization` and
`dynamic_products` match the nodes that are written here.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from onnx import NodeProto, TensorProto, helper

from .. import _core
from .._onnx.graph import Graph
from .channels import Channels, plan_channels
from .lost_channels import loses_a_channel
from .matrices import (
    MATRIX_OPERATORS,
    MATRIX_TYPES,
    Array,
    Identities,
    MatrixLayer,
    Shared,
    is_summand,
    quantizable,
    replace_layer,
    tables_first,
)
from .mode import Mode
from .options import Options
from .raw_inputs import is_raw_input
from .stacks import (
    STACK_OPERATORS,
    RoundedStack,
    Stacks,
    has_dynamic_form,
    is_stack,
    matrices_and_stacks,
    stacks_among,
)
from .unsigned import ZERO_POINT, unsigned

# It guards a row of zeros, and its reciprocal is finite.
_LEAST_SCALE = np.float32(2.0**-100)
_AXES_AS_INPUT_OPSET = 18
# MatMulInteger's sums wrap around at 32 bits, and a runtime may add up the u8 levels as they are.
# So the magnitudes of an output's weights may sum to this much, which so many terms never exceed.
_LARGEST_WEIGHT_SUM = (2**31 - 1) // 255
_SAFE_DEPTH = 2**16
# A batch of integer matrices is packed in each run, which only so many rows repay.
_LEAST_BATCHED_ROWS = 64


class DynamicMode(Mode):
    OPERATORS = (*MATRIX_OPERATORS, *STACK_OPERATORS)
    WEIGHT_TYPES = MATRIX_TYPES

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._weights: _Weights | None = None
        self._stacks = Stacks()

    def opset(self) -> int:
        return 11

    def layers(self, graph: Graph) -> list[str]:
        return matrices_and_stacks(graph)

    def loses_a_channel(self, graph: Graph, layer: str) -> bool:
        if is_stack(graph, graph.node(layer)):
            return self._stacks.loses_a_channel(graph, graph.node(layer))
        self._weights = self._weights or _Weights(graph)
        (found,) = tables_first(graph, [layer])
        is_raw = is_raw_input(graph, found.data) and not found.is_table
        return not is_summand(graph, found) and self._weights.loses_a_channel(found, is_raw=is_raw)

    def rewrite(self, graph: Graph, layers: Sequence[str]) -> None:
        self._weights = self._weights or _Weights(graph)
        shared, matrices = Shared(graph), tables_first(graph, layers)
        writer = _Writer(graph, self._weights, shared)
        for node in stacks_among(graph, layers):
            if has_dynamic_form(graph, node):
                self._stacks.make_lstm_dynamic(graph, shared, node)
            elif _is_batched_product(graph, node):
                writer.multiply_batches(node, self._stacks.rounded(graph, node, 1))
            else:
                self._stacks.store(graph, shared, node)
        for layer in matrices:
            compute = writer.look_up if layer.is_table else writer.multiply
            replace_layer(graph, layer, partial(compute, layer))


def _is_batched_product(graph: Graph, node: NodeProto) -> bool:
    """Whether a stack is one that MatMulInteger computes, and faster than a float product."""
    if node.op_type != "MatMul" or (graph.rank(node.input[0]) or 0) < 2:
        return False
    if graph.types[node.input[0]].tensor_type.shape.dim[-2].dim_value < _LEAST_BATCHED_ROWS:
        return False
    weights = graph.constants[node.input[1]]
    return weights.dtype == np.float32 and weights.shape[-2] <= _SAFE_DEPTH


class _Weights:
    """Plans and rounds each matrix once, however often a budget rewrites the model."""

    def __init__(self, graph: Graph) -> None:
        self.identities = Identities()
        layers = tables_first(graph, quantizable(graph))
        products = [layer for layer in layers if not layer.is_table]
        self._shared = {self.identities.of(layer) for layer in layers if layer.is_table}
        """The matrices whose readers differ in the factors that they would want."""
        while True:
            self._plans = plan_channels(graph, products, self._is_shared)
            wanted = defaultdict(set)
            for layer in products:
                wanted[self.identities.of(layer)].add(self.plan(layer).factors.tobytes())
            disputed = {key for key, factors in wanted.items() if len(factors) > 1}
            if disputed <= self._shared:
                break
            self._shared |= disputed
        self._rounded: dict[int, tuple[Array, Array]] = {}

    def plan(self, layer: MatrixLayer) -> Channels:
        return self._plans.get(layer.data) or Channels([], np.ones(1, np.float32))

    def rounded(self, layer: MatrixLayer) -> tuple[Array, Array]:
        """The levels as rows, and their scales."""
        key = self.identities.of(layer)
        if key not in self._rounded:
            rows = self._balanced(layer)
            levels, scales = _core.round_blocks(rows, 8, rows.shape[1], False)
            self._rounded[key] = levels, scales[:, 0]
        return self._rounded[key]

    def loses_a_channel(self, layer: MatrixLayer, *, is_raw: bool) -> bool:
        levels, scales = self.rounded(layer)
        outliers = [] if layer.is_table else self.plan(layer).outliers
        return loses_a_channel(
            self._balanced(layer),
            lambda rows: levels[rows] * scales[rows, None],
            outliers,
            is_raw=is_raw,
        )

    def could_wrap(self, layer: MatrixLayer) -> bool:
        levels, _ = self.rounded(layer)
        return levels.shape[1] > _SAFE_DEPTH and any(
            np.abs(row, dtype=np.int64).sum() > _LARGEST_WEIGHT_SUM for row in levels
        )

    def _balanced(self, layer: MatrixLayer) -> Array:
        rows: Array = layer.rows.astype(np.float32, copy=False)
        # A shared matrix keeps its outlier channels, which meet only zeros.
        if not layer.is_table and not self._is_shared(layer):
            factors = self.plan(layer).factors
            rows = rows / np.where(factors == 0, np.float32(np.inf), factors)
        return rows

    def _is_shared(self, layer: MatrixLayer) -> bool:
        return self.identities.of(layer) in self._shared


class _Writer:
    """Adds the nodes of one rewrite."""

    def __init__(self, graph: Graph, weights: _Weights, shared: Shared) -> None:
        self._graph = graph
        self._add = graph.add_node
        self._weights = weights
        self._shared = shared
        self._unit = graph.add_constant("unit_scale", np.float32(1))
        self._zero_point = graph.add_constant("zero_point_128", ZERO_POINT)

    def look_up(self, layer: MatrixLayer, indices: str) -> str:
        """Gathers first, as other runtimes would dequantize the whole table in each run."""
        name = layer.node.name
        levels, scales = self._stored(layer)
        rows = self._add("Gather", [levels, indices], name)
        rows = self._add("DequantizeLinear", [rows, self._unit, self._zero_point], f"{name}_levels")
        scales = self._add("Gather", [scales, indices], f"{name}_scales")
        return self._as_source_type(layer, self._add("Mul", [rows, scales], f"{name}_scaled"))

    def multiply(self, layer: MatrixLayer, data: str) -> str:
        name, plan = layer.node.name, self._weights.plan(layer)
        if layer.rows.dtype != np.float32:
            widen = partial(self._add, "Cast", [data], f"{data}_f32", to=TensorProto.FLOAT)
            data = self._shared.value(("f32", data), widen)
        if self._weights.could_wrap(layer):
            result = self._product_in_parts(layer, data, plan.factors)
        else:
            result = self._product(name, data, plan.factors, *self._stored(layer))
        if plan.outliers:
            side = self._side_product(layer, plan.outliers, data)
            result = self._add("Add", [result, side], f"{name}_with_outliers")
        return self._as_source_type(layer, result)

    def multiply_batches(self, node: NodeProto, rounded: RoundedStack) -> None:
        graph, (data, name) = self._graph, node.input
        weights, scales = (
            self._shared.value(
                (role, id(rounded)), partial(graph.add_constant, f"{name}_{role}", x)
            )
            for role, x in (("quantized", unsigned(rounded.levels)), ("scale", rounded.scales))
        )
        graph.remove_node(node)
        last = graph.producer(self._product(node.name, data, np.ones(1), weights, scales))
        assert last is not None
        graph.set_output(last, 0, node.output[0])

    def _product(self, name: str, data: str, factors: Array, weights: str, scales: str) -> str:
        levels, row_scales = self._quantized(data, factors)
        sums = self._add("MatMulInteger", [levels, weights, *[self._zero_point] * 2], name)
        result = self._add("Cast", [sums], f"{name}_sums", to=TensorProto.FLOAT)
        result = self._add("Mul", [result, row_scales], f"{name}_by_rows")
        return self._add("Mul", [result, scales], f"{name}_scaled")

    def _product_in_parts(self, layer: MatrixLayer, data: str, factors: Array) -> str:
        """Integer products that are too short to wrap around, added in float."""
        name, key = layer.node.name, self._weights.identities.of(layer)
        levels, scales = self._weights.rounded(layer)
        factors = np.broadcast_to(factors, levels.shape[1])
        constant = self._graph.add_constant
        all_scales = constant(f"{layer.matrix}_scale", scales)
        parts = []
        for start in range(0, levels.shape[1], _SAFE_DEPTH):
            span = slice(start, start + _SAFE_DEPTH)
            limits = [
                constant(f"{name}_part", np.array([i], np.int64)) for i in (start, span.stop, -1)
            ]
            add_inputs = partial(self._add, "Slice", [data, *limits], f"{data}_part")
            add_weights = partial(self._add_levels, layer, levels[:, span].T)
            inputs = self._shared.value(("inputs", data, start), add_inputs)
            weights = self._shared.value(("weights", key, start), add_weights)
            parts.append(self._product(name, inputs, factors[span], weights, all_scales))
        return self._add("Sum", parts, f"{name}_total")

    def _stored(self, layer: MatrixLayer) -> tuple[str, str]:
        """The levels and scales, in the layout that the layer needs."""
        levels, scales = self._weights.rounded(layer)
        if layer.is_table:
            scales = scales[:, None]
        else:
            levels = levels.T
        key = self._weights.identities.of(layer)
        add_levels = partial(self._add_levels, layer, levels)
        add_scales = partial(self._graph.add_constant, f"{layer.matrix}_scale", scales)
        return (
            self._shared.matrix(key, add_levels, as_rows=layer.is_table),
            self._shared.value(("scales", key, layer.is_table), add_scales),
        )

    def _add_levels(self, layer: MatrixLayer, levels: Array) -> str:
        return self._graph.add_constant(f"{layer.matrix}_quantized", unsigned(levels))

    def _quantized(self, data: str, factors: Array) -> tuple[str, str]:
        """The levels of `data` and the scales of its rows, for all the products that read it."""
        shared = self._shared
        key = ("balanced", data, factors.tobytes())
        rows = shared.value(key, partial(self._balanced, data, factors))
        scales = shared.value(("row scales", rows), partial(self._row_scales, rows))
        return shared.value(("levels", rows), partial(self._levels, rows, scales)), scales

    def _balanced(self, data: str, factors: Array) -> str:
        if (factors == 1).all():
            return data
        constant = self._graph.add_constant(f"{data}_factors", factors)
        return self._add("Mul", [data, constant], f"{data}_balanced")

    def _row_scales(self, rows: str) -> str:
        constant = self._shared.constant
        sizes = self._add("Abs", [rows], f"{rows}_abs")
        if self._graph.opset < _AXES_AS_INPUT_OPSET:
            peaks = self._add("ReduceMax", [sizes], f"{rows}_peak", axes=[-1])
        else:
            axes = constant("last_axis", np.array([-1], np.int64))
            peaks = self._add("ReduceMax", [sizes, axes], f"{rows}_peak")
        steps = self._add("Div", [peaks, constant("top_level", np.float32(127))], f"{rows}_step")
        return self._add("Max", [steps, constant("least_scale", _LEAST_SCALE)], f"{rows}_scale")

    def _levels(self, rows: str, scales: str) -> str:
        inverse = self._add("Reciprocal", [scales], f"{rows}_inverse_scale")
        steps = self._add("Mul", [rows, inverse], f"{rows}_in_steps")
        return self._add("QuantizeLinear", [steps, self._unit, self._zero_point], f"{rows}_levels")

    def _side_product(self, layer: MatrixLayer, outliers: Sequence[int], data: str) -> str:
        def gather() -> str:
            indices = self._graph.add_constant(f"{data}_channels", np.array(outliers, np.int64))
            return self._add("Gather", [data, indices], f"{data}_outliers", axis=-1)

        values = self._shared.value(("outliers", data), gather)
        weights = layer.rows[:, outliers].T.astype(np.float32)
        add = partial(self._graph.add_constant, f"{layer.matrix}_outliers", weights)
        constant = self._shared.value(("side", self._weights.identities.of(layer), *outliers), add)
        return self._add("MatMul", [values, constant], f"{layer.node.name}_outliers")

    def _as_source_type(self, layer: MatrixLayer, value: str) -> str:
        if layer.rows.dtype == np.float32:
            return value
        code = helper.np_dtype_to_tensor_dtype(layer.rows.dtype)
        return self._add("Cast", [value], f"{layer.node.name}_cast", to=code)
