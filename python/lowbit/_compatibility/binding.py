"""Inputs and outputs that are bound to memory once, for many runs."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._errors import InvalidArgumentError
from .value import ElementType, OrtValue, check_device, numpy_type, unwrapped

if TYPE_CHECKING:
    from .._options import RunOptions
    from .._session import InferenceSession


class IOBinding:
    """The arguments of `InferenceSession.run_with_iobinding`. Bound memory is used in place.

    A binding is for one thread at a time.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, NDArray[Any] | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: ArrayLike) -> None:
        """Each run reads the array as it is then."""
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Each run reads the value as it is then."""
        self._inputs[name] = unwrapped(ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds the contiguous memory at an address, which the caller must keep alive."""
        check_device(device_type)
        self._inputs[name] = _array_at(name, buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output: at an address, as in `bind_input`, or else in new memory."""
        check_device(device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise InvalidArgumentError(f'the buffer of "{name}" needs an element_type and a shape')
        else:
            self._bind_output(name, _array_at(name, buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Asks for an output in the value's memory."""
        self._bind_output(name, ortvalue.numpy())

    def get_outputs(self) -> list[OrtValue]:
        """The outputs of the last run, in the order that they were bound."""
        return [OrtValue(self._results.get(name, buffer)) for name, buffer in self._buffers.items()]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        """Copies of those, as arrays."""
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        """Forgets the inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets the outputs."""
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Does nothing: there is no device to wait for."""

    def synchronize_outputs(self) -> None:
        """Does nothing: there is no device to wait for."""

    def _bind_output(self, name: str, buffer: NDArray[Any] | None) -> None:
        self._buffers[name] = buffer
        self._results.pop(name, None)

    def _run(self, session: "InferenceSession", options: "RunOptions | None") -> None:
        if not self._buffers:
            raise InvalidArgumentError("no output is bound; call bind_output first")
        buffers = {name: each for name, each in self._buffers.items() if each is not None}
        # A state is often bound as both input and output. It is overwritten after the run.
        feeds = [each for each in self._inputs.values() if isinstance(each, np.ndarray)]
        direct = {
            name: buffer
            for name, buffer in buffers.items()
            if not any(np.may_share_memory(buffer, feed) for feed in feeds)
        }
        outputs = session.run(self._buffers, self._inputs, options, out=direct)
        results = dict(zip(self._buffers, outputs, strict=True))
        late = {name: buffer for name, buffer in buffers.items() if name not in direct}
        for name, buffer in late.items():
            if (found := _description(results[name])) != _description(buffer):
                raise InvalidArgumentError(
                    f'output "{name}" is {found}, but its buffer is {_description(buffer)}'
                )
        for name, buffer in late.items():
            buffer[...] = results[name]
        self._results = results | buffers


def _description(value: object) -> str:
    return f"{value.dtype} {list(value.shape)}" if isinstance(value, np.ndarray) else "no tensor"


def _array_at(name: str, address: int, element: ElementType, shape: Sequence[int]) -> NDArray[Any]:
    dtype, sizes = numpy_type(element), [int(size) for size in shape]
    if min(sizes, default=0) < 0:
        raise InvalidArgumentError(f'the shape of "{name}" has a negative size: {sizes}')
    if 0 in sizes:  # PyTorch gives such a tensor no address.
        return np.empty(sizes, dtype)
    if address <= 0:
        raise InvalidArgumentError(f'the address of "{name}" is {address}')
    memory = (ctypes.c_byte * (math.prod(sizes) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(sizes)
