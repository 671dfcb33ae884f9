"""How a quantized model holds its activations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from .._onnx.nodes import optional_input
from .trace import Trace


@dataclass(frozen=True)
class Storage:
    """A float type, or an integer one with one scale and zero point."""

    dtype: np.dtype[Any]
    scale: float = 1
    zero_point: int = 0

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind != "f"

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        """Saturates, also in f16, so that an overflow is not passed on to the next layer."""
        if values.dtype == self.dtype:
            return values
        if self.is_integer:
            values = np.rint(values / np.float32(self.scale)) + self.zero_point
        return np.asarray(np.clip(values, *self._levels())).astype(self.dtype)

    def decode(self, stored: NDArray[Any]) -> NDArray[Any]:
        if not self.is_integer:
            return stored
        return np.asarray((stored.astype(np.float32) - self.zero_point) * np.float32(self.scale))

    def limits(self) -> tuple[float, float] | None:
        """Beyond these a value is clipped, and not merely rounded. None for f32 and wider."""
        if not self.is_integer:
            return self._levels() if self.dtype == np.float16 else None
        low, high = (level - self.zero_point for level in self._levels())
        return (low - 0.5) * self.scale, (high + 0.5) * self.scale

    def _levels(self) -> tuple[float, float]:
        info = np.iinfo(self.dtype) if self.is_integer else np.finfo(self.dtype)
        return float(info.min), float(info.max)


class Storages(dict[str, Storage]):
    """The storage of each signal that stands for real numbers."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        # Backwards, because integers get their meaning from the nodes that read them.
        for name, value in reversed(trace.values.items()):
            if value.dtype.kind == "f":
                self[name] = Storage(value.dtype)
            elif value.dtype.itemsize <= 2:
                found = (self._as_read(node, name, value.dtype) for node in trace.readers(name))
                if storage := next(filter(None, found), None):
                    self[name] = storage

    def settled(self, name: str) -> str:
        """The tensor that holds this one's values between two layers: after the rounding that all
        its readers see, and before any widening."""
        while (node := self._trace.graph.producer(name)) and self._change(node) > 0:
            name = node.input[0]
        while (node := self._trace.sole_reader(name)) and self._change(node) < 0:
            name = node.output[0]
        return name

    def limits(self, name: str) -> tuple[float, float] | None:
        """The range that the tensor holds, and that holds it on the way to each of its readers."""
        narrowed = [node.output[0] for node in self._trace.readers(name) if self._change(node) < 0]
        ranges = [found for each in (name, *narrowed) if (found := self[each].limits())]
        return (max(low for low, _ in ranges), min(high for _, high in ranges)) if ranges else None

    def _change(self, node: NodeProto) -> int:
        """Positive if the node only widens a signal, and negative if it only narrows one."""
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear", "Cast"):
            return 0
        before, after = self.get(node.input[0]), self.get(node.output[0])
        if before is None or after is None:
            return 0
        if node.op_type == "Cast":
            return 0 if after.is_integer else after.dtype.itemsize - before.dtype.itemsize
        return 1 if node.op_type == "DequantizeLinear" else -1

    def _as_read(self, node: NodeProto, name: str, dtype: np.dtype[Any]) -> Storage | None:
        if not node.op_type.startswith(("DequantizeLinear", "QLinear", "QGemm")):
            moved = self.get(node.output[0])
            return moved if moved and moved.dtype == dtype else None
        # In all these operators, an operand is followed by its scale and its zero point.
        index = list(node.input).index(name)
        scale, zero_point = (optional_input(node, index + step) for step in (1, 2))
        constants = self._trace.graph.constants
        if scale not in constants or constants[scale].size != 1 or not constants[scale].item() > 0:
            return None
        if zero_point and zero_point not in constants:
            return None
        zero = constants[zero_point].item() if zero_point else 0
        return Storage(dtype, constants[scale].item(), zero)
