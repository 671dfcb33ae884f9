"""Weights of 4 or 8 bits, with a scale for each block along the sum. Values between layers stay
floats."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from .. import _core
from .._onnx.graph import Graph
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
from .options import DEFAULT_BLOCK_SIZE, Options
from .raw_inputs import is_raw_input

_BLOCKS_OPSET = 21
_MICROSOFT = "com.microsoft"
_LEVEL_TYPES = {4: TensorProto.INT4, 8: TensorProto.INT8}
# A table of positions has a smaller share of the weights than this, and one of words a larger.
_MAJOR_TABLE = 0.05
# With this accuracy level, MatMulNBits rounds each block of its input to 8 bits.
_ON_INTEGERS = 4
# An input channel whose weights are so many times below the median one's may be as much larger.
_UNEVEN = 16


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
    OPERATORS = MATRIX_OPERATORS
    WEIGHT_TYPES = MATRIX_TYPES

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._identities = Identities()
        self._delicate: set[int] | None = None
        self._rounded: dict[int, _Blocks] = {}

    def opset(self) -> int:
        return _BLOCKS_OPSET

    def layers(self, graph: Graph) -> list[str]:
        return quantizable(graph)

    def loses_a_channel(self, graph: Graph, layer: str) -> bool:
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
        for layer in tables_first(graph, layers):
            blocks = self._blocks(graph, layer)
            # GatherBlockQuantized would give the padding of a short block too.
            is_ragged_table = layer.is_table and layer.rows.shape[1] % blocks.size != 0
            if self.options.matmul_nbits is not False and not is_ragged_table:
                replace_layer(graph, layer, partial(_add_packed, graph, shared, layer, blocks))
            else:
                add = partial(_add_dequantize, graph, layer, blocks)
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
        if self._delicate is None:
            self._delicate = self._delicate_tables(graph)
        key = self._identities.of(layer)
        bits = 8 if self.options.mode == "weight8" or key in self._delicate else 4
        size = int(self.options.block_size or DEFAULT_BLOCK_SIZE)
        if key not in self._rounded:
            levels, scales = _core.round_blocks(layer.rows, bits, size, True)
            self._rounded[key] = _Blocks(levels, scales, bits, size)
        return self._rounded[key]


def _add_dequantize(graph: Graph, layer: MatrixLayer, blocks: _Blocks) -> str:
    levels = blocks.levels.astype(helper.tensor_dtype_to_np_dtype(_LEVEL_TYPES[blocks.bits]))
    inputs = [
        graph.add_constant(f"{layer.matrix}_{role}", array if layer.reads_rows else array.T)
        for role, array in (("quantized", levels), ("scale", blocks.scales))
    ]
    return graph.add_node(
        "DequantizeLinear",
        inputs,
        f"{layer.matrix}_dequantize",
        axis=int(layer.reads_rows),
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
        if not _may_have_huge_channel(graph, layer):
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


def _may_have_huge_channel(graph: Graph, layer: MatrixLayer) -> bool:
    """A model's own input may hold a time or an identifier, which the weights all but ignore. If it
    were rounded with its neighbours, it would leave them no level."""
    if not is_raw_input(graph, layer.data):
        return False
    sizes = np.abs(layer.rows).max(axis=0).astype(np.float64)
    return bool(_UNEVEN * sizes.min() <= np.median(sizes))
