"""Weights of 4 or 8 bits, with a scale for each block along the sum. Values between layers stay
floats."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from .. import _core
from .._onnx.graph import Graph
from .input_hessians import input_hessians
from .lost_channels import loses_a_channel
from .matrices import (
    MATRIX_OPERATORS,
    MATRIX_TYPES,
    Array,
    Identities,
    MatrixLayer,
    Shared,
    is_summand,
    replace_layer,
    tables_first,
)
from .mode import Mode
from .options import DEFAULT_BLOCK_SIZE, Options
from .random_tokens import WithRandomTokens, vocabularies
from .raw_inputs import is_raw_input, may_have_huge_channel
from .report import Progress
from .rounding import Asymmetric, Hessian, round_matrix
from .samples import Samples
from .stacks import STACK_OPERATORS, Stacks, is_stack, matrices_and_stacks, stacks_among

_BLOCKS_OPSET = 21
_MICROSOFT = "com.microsoft"
_LEVEL_TYPES = {4: TensorProto.INT4, 8: TensorProto.INT8}
# A table of positions has a smaller share of the weights than this, and one of words a larger.
_MAJOR_TABLE = 0.05
# It also has fewer rows than this, unlike each of a recommender's many tables.
_LONG_TABLE = 16384
# The share of the weights that may keep 8 bits for their weak channels, if there are samples.
_MOST_IN_8_BITS = 0.05
# More samples than this change the rounding too little to be worth their time.
_MOST_SAMPLES = 1000
# With this accuracy level, MatMulNBits rounds each block of its input to 8 bits.
_ON_INTEGERS = 4


@dataclass(frozen=True)
class _Blocks:
    levels: Array
    """s8, as rows."""
    scales: Array
    bits: int
    size: int
    zero_points: Array | None = None
    """s8, like the scales."""

    def restored(self, rows: slice) -> Array:
        blocks = np.arange(self.levels.shape[1]) // self.size
        levels = self.levels[rows].astype(np.float32)
        if self.zero_points is not None:
            levels -= self.zero_points[rows][:, blocks]
        weights: Array = levels * self.scales[rows][:, blocks]
        return weights

    def packed(self) -> Array:
        """ONNX Runtime's layout: [rows, blocks, bytes]."""
        return self.in_bytes(self.levels, self.size).reshape(*self.scales.shape, -1)

    def in_bytes(self, levels: Array, multiple: int) -> Array:
        """Rows of unsigned levels, padded to a multiple of so many, with the low half first."""
        padded = np.pad(levels, [(0, 0), (0, -levels.shape[1] % multiple)])
        raised: Array = padded.view(np.uint8) + np.uint8(1 << (self.bits - 1))
        return raised[:, 0::2] | raised[:, 1::2] << 4 if self.bits == 4 else raised


def _nearest(rows: Array, bits: int, size: int) -> _Blocks:
    return _Blocks(*_core.round_blocks(rows, bits, size, True), bits, size)


def _loses_a_channel(graph: Graph, layer: MatrixLayer, blocks: _Blocks) -> bool:
    is_raw = is_raw_input(graph, layer.data) and not layer.is_table
    return not is_summand(graph, layer) and loses_a_channel(
        layer.rows, blocks.restored, bits=blocks.bits, is_raw=is_raw
    )


def _compensated(rows: Array, size: int, hessian: Hessian) -> _Blocks:
    rounded = round_matrix(rows, Asymmetric(4, size, rows.dtype.type), hessian)
    levels, zero_points = (x.astype(np.int8) - 8 for x in (rounded.levels, rounded.zero_points()))
    return _Blocks(levels, rounded.scales.astype(rows.dtype), 4, size, zero_points)


class WeightOnlyMode(Mode):
    OPERATORS = (*MATRIX_OPERATORS, *STACK_OPERATORS)
    WEIGHT_TYPES = MATRIX_TYPES

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._identities = Identities()
        self._stacks = Stacks()
        self._delicate: set[int] | None = None
        self._rounded: dict[int, _Blocks] = {}

    def opset(self) -> int:
        return _BLOCKS_OPSET

    def layers(self, graph: Graph) -> list[str]:
        return matrices_and_stacks(graph)

    def learn(
        self,
        graph: Graph,
        layers: Sequence[str],
        samples: Samples,
        progress: Progress,
        *,
        are_real: bool,
    ) -> Samples:
        """Rounds the matrices of 4 bits so that their results change least. With 8 bits, the
        rounding of the inputs would hide the gain."""
        if self.options.mode != "weight4":
            return samples
        readers = self._products_of_4_bits(graph, layers, is_measured=are_real)
        fitting, held_out = samples.split(must_hold_out=len(samples) > 1)
        if not (are_real and held_out.varied_inputs() and fitting.varied_inputs()):
            fitting, held_out, are_real = samples.at_most(1), samples, False
        fitting = fitting.at_most(_MOST_SAMPLES)
        feeds = WithRandomTokens(fitting, vocabularies(graph), are_real=are_real)
        if not (readers and feeds):
            return samples
        size = self._block_size()
        hessians = input_hessians(graph, readers, feeds, samples.workspace, progress)
        for done, (key, hessian) in enumerate(hessians, 1):
            if hessian.is_informative:
                self._rounded[key] = _compensated(readers[key][0].rows, size, hessian)
            progress("Rounding weights", done, len(readers))
        return held_out

    def loses_a_channel(self, graph: Graph, layer: str) -> bool:
        if is_stack(graph, graph.node(layer)):
            return self._stacks.loses_a_channel(graph, graph.node(layer))
        (found,) = tables_first(graph, [layer])
        return _loses_a_channel(graph, found, self._blocks(graph, found))

    def largest_mean(self) -> float:
        return 4 if self.options.mode == "weight4" else super().largest_mean()

    def rewrite(self, graph: Graph, layers: Sequence[str]) -> None:
        shared = Shared(graph)
        for node in stacks_among(graph, layers):
            self._stacks.store(graph, shared, node)
        matrices = tables_first(graph, layers)
        in_bodies = {self._identities.of(x) for x in matrices if graph.is_inner(x.node.name)}
        for layer in matrices:
            blocks = self._blocks(graph, layer)
            # GatherBlockQuantized would give the padding of a short block too.
            is_ragged_table = layer.is_table and layer.rows.shape[1] % blocks.size != 0
            if self.options.matmul_nbits is not False and not is_ragged_table:
                replace_layer(graph, layer, partial(_add_packed, graph, shared, layer, blocks))
            else:
                # ONNX Runtime fails to fuse a body's DequantizeLinear of outer weights with its
                # MatMul, and does not try if a Transpose lies between them.
                as_rows = layer.reads_rows or self._identities.of(layer) in in_bodies
                add = partial(_add_dequantize, graph, layer, blocks, as_rows=as_rows)
                shared.matrix(id(blocks), add, as_rows=as_rows)
                matrix = shared.matrix(id(blocks), add, as_rows=layer.reads_rows)
                graph.set_input(layer.node, layer.index, matrix)

    def _products_of_4_bits(
        self, graph: Graph, layers: Sequence[str], *, is_measured: bool
    ) -> dict[int, list[MatrixLayer]]:
        """By their matrices. Where samples will show any harm, only the smallest of the matrices
        that would lose a channel keep their 8 bits."""
        readers = defaultdict(list)
        for layer in tables_first(graph, layers):
            readers[self._identities.of(layer)].append(layer)
        room = _MOST_IN_8_BITS * sum(each[0].rows.size for each in readers.values())
        for key, (first, *_) in sorted(readers.items(), key=lambda item: item[1][0].rows.size):
            if first.is_table:
                del readers[key]
            elif self._blocks(graph, first).bits == 8:
                room -= first.rows.size
                if room >= 0 or not is_measured or key in (self._delicate or ()):
                    del readers[key]
        return readers

    def _delicate_tables(self, graph: Graph) -> set[int]:
        """Those that keep 8 bits: small ones, which save little, and those that a product reads
        too, since a language model's last layer suffers most from rounding."""
        layers = tables_first(graph, self.layers(graph))
        identity = self._identities.of
        multiplied = {identity(layer) for layer in layers if not layer.is_table}
        least = _MAJOR_TABLE * sum(layer.rows.size for layer in layers)

        def is_minor(table: Array) -> bool:
            return table.size < least and len(table) < _LONG_TABLE

        return {
            identity(layer)
            for layer in layers
            if layer.is_table and (is_minor(layer.rows) or identity(layer) in multiplied)
        }

    def _blocks(self, graph: Graph, layer: MatrixLayer) -> _Blocks:
        """Rounds each matrix once, however often a budget rewrites the model."""
        if self._delicate is None:
            self._delicate = self._delicate_tables(graph)
        key, size = self._identities.of(layer), self._block_size()
        if key not in self._rounded:
            bits = 8 if self.options.mode == "weight8" or key in self._delicate else 4
            blocks = _nearest(layer.rows, bits, size)
            if bits == 4 and _loses_a_channel(graph, layer, blocks):
                blocks = _nearest(layer.rows, 8, size)
            self._rounded[key] = blocks
        return self._rounded[key]

    def _block_size(self) -> int:
        return int(self.options.block_size or DEFAULT_BLOCK_SIZE)


def _add_dequantize(graph: Graph, layer: MatrixLayer, blocks: _Blocks, *, as_rows: bool) -> str:
    dtype = helper.tensor_dtype_to_np_dtype(_LEVEL_TYPES[blocks.bits])
    arrays = {"quantized": blocks.levels.astype(dtype), "scale": blocks.scales}
    if blocks.zero_points is not None:
        arrays["zero_point"] = blocks.zero_points.astype(dtype)
    inputs = [
        graph.add_constant(f"{layer.matrix}_{role}", array if as_rows else array.T)
        for role, array in arrays.items()
    ]
    return graph.add_node(
        "DequantizeLinear",
        inputs,
        f"{layer.matrix}_dequantize",
        axis=int(as_rows),
        block_size=blocks.size,
    )


def _add_packed(
    graph: Graph, shared: Shared, layer: MatrixLayer, blocks: _Blocks, data: str
) -> str:
    """Adds a MatMulNBits, or for a table a GatherBlockQuantized, which can share its bytes."""
    levels = shared.value(
        ("packed", id(blocks)),
        lambda: graph.add_constant(f"{layer.matrix}_quantized", blocks.packed()),
    )
    scales = shared.value(
        ("scales", id(blocks)), lambda: graph.add_constant(f"{layer.matrix}_scale", blocks.scales)
    )
    rows, depth = layer.rows.shape
    name = layer.node.name
    if layer.is_table:
        shape = graph.add_constant(f"{levels}_shape", np.array([rows, -1], np.int64))
        table = graph.add_node("Reshape", [levels, shape], f"{levels}_rows")
        kind, inputs, sizes = "GatherBlockQuantized", [table, data, scales], {}
    else:
        kind, inputs, sizes = "MatMulNBits", [data, levels, scales], {"K": depth, "N": rows}
        if not may_have_huge_channel(graph, layer.data, layer.rows):
            sizes["accuracy_level"] = _ON_INTEGERS
    if blocks.zero_points is not None:
        points = blocks.in_bytes(blocks.zero_points, 2)
        add_points = partial(graph.add_constant, f"{layer.matrix}_zero_point", points)
        inputs.append(shared.value(("zero points", id(blocks)), add_points))
    return graph.add_node(
        kind,
        inputs,
        name,
        output=None,
        domain=_MICROSOFT,
        bits=blocks.bits,
        block_size=blocks.size,
        **sizes,
    )
