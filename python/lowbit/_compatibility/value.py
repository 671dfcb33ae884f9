"""ONNX Runtime's wrapper of a tensor. On the CPU it is no more than a NumPy array."""

from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._errors import InvalidArgumentError

ElementType: TypeAlias = DTypeLike | int
"""A NumPy type, or a number of `onnx.TensorProto`."""


class OrtValue:
    """An input or output of a model, which shares its memory with a NumPy array."""

    def __init__(self, contents: Any) -> None:
        """Wraps what `run` returns: an array, a list of them, or None for an absent optional."""
        self._contents = contents

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: ArrayLike, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """Shares the array's memory, unless it is not contiguous."""
        check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> Self:
        """Takes the array's bits as another type of the same size, such as bfloat16."""
        dtype = numpy_type(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InvalidArgumentError(f"{data.dtype} and {dtype} elements differ in size")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """A new tensor of zeros."""
        check_device(device_type)
        return cls(np.zeros(shape, numpy_type(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> Self:
        """Shares the memory of another library's CPU tensor."""
        return cls(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        """The array itself, not a copy."""
        if not isinstance(self._contents, np.ndarray):
            raise InvalidArgumentError("the OrtValue holds no tensor")
        return self._contents

    def update_inplace(self, data: "ArrayLike | OrtValue") -> None:
        """Overwrites the elements with as many of the same type."""
        target, source = self.numpy(), np.asarray(data)
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise InvalidArgumentError(
                f"the OrtValue holds {target.size} elements of {target.dtype}, "
                f"not {source.size} of {source.dtype}"
            )
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        """The tensor's size along each axis."""
        return list(self.numpy().shape)

    def element_type(self) -> int:
        """The type, as a number of `onnx.TensorProto`."""
        import onnx

        return int(onnx.helper.np_dtype_to_tensor_dtype(self.numpy().dtype))

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        import onnx

        return f"tensor({onnx.TensorProto.DataType.Name(self.element_type()).lower()})"

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        """The bytes that the elements take."""
        return self.numpy().nbytes

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def has_value(self) -> bool:
        """False for an optional output that is absent."""
        return self._contents is not None

    def is_tensor(self) -> bool:
        """Whether `numpy` has an array to give."""
        return isinstance(self._contents, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        """Whether it holds a list of tensors."""
        return isinstance(self._contents, list)

    def is_sparse_tensor(self) -> bool:
        """Always false."""
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


def unwrapped(value: Any) -> Any:
    """What an `OrtValue` holds. Anything else is returned as it is."""
    return value._contents if isinstance(value, OrtValue) else value


def numpy_type(element_type: ElementType) -> np.dtype[Any]:
    try:
        if not isinstance(element_type, int):
            return np.dtype(element_type)
        import onnx

        return onnx.helper.tensor_dtype_to_np_dtype(element_type)
    except (KeyError, TypeError):
        raise InvalidArgumentError(f"{element_type!r} is not a type of NumPy or ONNX") from None


def check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise InvalidArgumentError(f'lowbit has no device {device_type!r}; use "cpu"')
