"""The `weight` and `bias` of a quantized module."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..._errors import UnsupportedError


class ReadOnlyTensor(Tensor):
    """A float tensor without memory, whose values are worked out whenever an operator reads them.

    Models ask their layers' weights for a type or a shape in each call, which then costs nothing.
    PyTorch's transformer layers see that it is no plain tensor, and call the module instead.
    """

    _compute: Callable[[], Tensor]

    def __new__(
        cls, shape: Sequence[int], dtype: torch.dtype, compute: Callable[[], Tensor]
    ) -> Self:
        tensor: Self = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device="cpu")
        tensor._compute = compute
        return tensor

    def __repr__(self) -> str:
        return repr(self._plain())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self._plain()

    def numpy(self, *, force: bool = False) -> Any:
        return self._plain().numpy(force=force)

    def tolist(self) -> Any:
        return self._plain().tolist()

    def _plain(self) -> Tensor:
        return self._compute().to(self.dtype, copy=True)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__setitem__ and isinstance(args[0], cls):
            raise UnsupportedError(_REFUSAL)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.detach.default:  # Also `.data`.
            return cls(args[0].shape, args[0].dtype, args[0]._compute)
        if func._schema.is_mutable and isinstance(args[0], cls):
            raise UnsupportedError(_REFUSAL)
        args, kwargs = tree_map_only(cls, cls._plain, (args, kwargs or {}))
        return func(*args, **kwargs)


_REFUSAL = "a quantized module's weights cannot be changed in place; use load_state_dict"
