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
from .raw_inputs import is_raw_input, may_have_huge_channel
from .report import Progress
from .rounding import Symmetric, round_matrix
from .samples import Samples
from .stacks import STACK_OPERATORS, Stacks, is_stack, matrices_and_stacks, stacks_among

_BLOCKS_OPSET = 21
_MICROSOFT = "com.microsoft"
_LEVEL_TYPES = {4: TensorProto.INT4, 8: TensorProto.INT8}
# A table of positions has a smaller share of the weights than this, and one of words a larger.
_MAJOR_TABLE = 0.05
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

    def restored(self, rows: slice) -> Array:
        scales = np.repeat(self.scales[rows].astype(np.float32), self.size, axis=1)
        weights: Array = self.levels[rows] * scales[:, : self.levels.shape[1]]
        return weights

    def packed(self) -> Array:
        """ONNX Runtime's layout: [rows, blocks, bytes] of unsigned levels, the low half first."""
        rows, columns = self.levels.shape
        padded = np.pad(self.levels, [(0, 0), (0, -columns % self.size)])
        raised: Array = padded.view(np.uint8) + np.uint8(1 << (self.bits - 1))
        if self.bits == 4:
            raised = raised[:, 0::2] | raised[:, 1::2] << 4
        return raised.reshape(rows, self.scales.shape[1], -1)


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
        self, graph: Graph, layers: Sequence[str], samples: Samples, progress: Progress
    ) -> Samples:
        """Rounds the matrices of 4 bits so that their results change least. With 8 bits, the
        rounding of the inputs would hide the gain."""
        fitting, held_out = samples.split(must_hold_out=False)
        readers = defaultdict(list)
        for layer in tables_first(graph, layers):
            if not layer.is_table and self._bits(graph, layer) == 4:
                readers[self._identities.of(layer)].append(layer)
        if not (readers and held_out.varied_inputs() and fitting.varied_inputs()):
            return samples
        size = self._block_size()
        hessians = input_hessians(graph, readers, fitting.at_most(_MOST_SAMPLES), progress)
        for done, (key, hessian) in enumerate(hessians, 1):
            rows = readers[key][0].rows
            if hessian.is_informative:
                rounded = round_matrix(rows, Symmetric(4, size, rows.dtype.type), hessian)
                levels, scales = rounded.levels.astype(np.int8), rounded.scales.astype(rows.dtype)
                self._rounded[key] = _Blocks(levels, scales, 4, size)
            progress("Rounding weights", done, len(readers))
        return held_out

    def loses_a_channel(self, graph: Graph, layer: str) -> bool:
        if is_stack(graph, graph.node(layer)):
            return self._stacks.loses_a_channel(graph, graph.node(layer))
        (found,) = tables_first(graph, [layer])
        if is_summand(graph, found):
            return False
        blocks = self._blocks(graph, found)
        is_raw = is_raw_input(graph, found.data) and not found.is_table
        return loses_a_channel(found.rows, blocks.restored, bits=blocks.bits, is_raw=is_raw)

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

    def _delicate_tables(self, graph: Graph) -> set[int]:
        """Those that keep 8 bits: small ones, which save little, and those that a product reads
        too, since a language model's last layer suffers most from rounding."""
        layers = tables_first(graph, self.layers(graph))
        identity = self._identities.of
        multiplied = {identity(layer) for layer in layers if not layer.is_table}
        least = _MAJOR_TABLE * sum(layer.rows.size for layer in layers)
        return {
            identity(layer)
            for layer in layers
            if layer.is_table and (layer.rows.size < least or identity(layer) in multiplied)
        }

    def _blocks(self, graph: Graph, layer: MatrixLayer) -> _Blocks:
        """Rounds each matrix once, however often a budget rewrites the model."""
        key = self._identities.of(layer)
        if key not in self._rounded:
            bits, size = self._bits(graph, layer), self._block_size()
            levels, scales = _core.round_blocks(layer.rows, bits, size, True)
            self._rounded[key] = _Blocks(levels, scales, bits, size)
        return self._rounded[key]

    def _bits(self, graph: Graph, layer: MatrixLayer) -> int:
        if self._delicate is None:
            self._delicate = self._delicate_tables(graph)
        is_delicate = self._identities.of(layer) in self._delicate
        return 8 if self.options.mode == "weight8" or is_delicate else 4

    def _block_size(self) -> int:
        return int(self.options.block_size or DEFAULT_BLOCK_SIZE)


def _add_dequantize(graph: Graph, layer: MatrixLayer, blocks: _Blocks, *, as_rows: bool) -> str:
    levels = blocks.levels.astype(helper.tensor_dtype_to_np_dtype(_LEVEL_TYPES[blocks.bits]))
    inputs = [
        graph.add_constant(f"{layer.matrix}_{role}", array if as_rows else array.T)
        for role, array in (("quantized", levels), ("scale", blocks.scales))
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
