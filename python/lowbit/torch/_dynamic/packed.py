"""What the modules share that hold their weights only as lowbit has packed them."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from ..._errors import Error, InvalidArgumentError, UnsupportedError
from .matrices import Format, State

Result = TypeVar("Result")


class PackedModule(nn.Module):
    """Its `state_dict` and its pickle hold plain tensors, which any CPU can pack again."""

    _form: Format
    _native: Any
    """The operators. They never change, so copies of the module share them."""
    _kept: State
    """The tensors that the operators cannot give back."""

    def _pack(self, state: Mapping[str, Tensor]) -> None:
        """Sets `_native` and `_kept`."""
        raise NotImplementedError

    def _unpack(self) -> State:
        """The tensors that are not in `_kept`."""
        raise NotImplementedError

    def _state(self) -> State:
        return self._unpack() | {key: each.clone() for key, each in self._kept.items()}

    def __getstate__(self) -> dict[str, Any]:
        plain = {"_native": None, "_kept": self._state(), "_form": tuple(self._form)}
        return {**super().__getstate__(), **plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_form": Format(*state["_form"])})
        self._pack(self._kept)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self._native)] = self._native
        twin: Self = memo.setdefault(id(self), object.__new__(type(self)))
        twin.__dict__.update(copy.deepcopy(super().__getstate__(), memo))
        return twin

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, _keep: bool) -> None:
        destination.update({prefix + key: each for key, each in self._state().items()})

    def _load_from_state_dict(
        self,
        given: Mapping[str, Any],
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        state = self._state()
        others = {k: x for k, x in given.items() if k.removeprefix(prefix) not in state}
        super()._load_from_state_dict(others, prefix, metadata, strict, missing, unexpected, errors)
        for key, present in state.items():
            if (new := given.get(prefix + key)) is None:
                missing.append(prefix + key)
            elif _kind(new) == _kind(present):
                state[key] = new
            else:
                errors.append(f"{prefix}{key} is {_kind(new)}, but must be {_kind(present)}")
                return
        try:
            self._pack(state)
        except Error as error:
            errors.append(f"{prefix}*: {error}")


def _kind(value: Any) -> str:
    return f"{value.dtype} {list(value.shape)}" if torch.is_tensor(value) else type(value).__name__


def untraced(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls the extension, which no tracer can follow. torch.compile breaks its graph here."""
    if torch.compiler.is_compiling() or torch._C._is_tracing():
        if torch.compiler.is_exporting() or torch.jit.is_tracing():
            raise UnsupportedError(
                "the modules of lowbit.torch.quantize_dynamic cannot be traced or exported; "
                "give the float model to lowbit.torch.export"
            )
        result: Result = _outside_the_graph(function, *arguments)
        return result
    return function(*arguments)


@torch._disable_dynamo
def _outside_the_graph(function: Callable[..., Result], *arguments: Any) -> Result:
    return function(*arguments)


def as_float32(tensor: Tensor, what: str = "the input") -> Tensor:
    if not tensor.is_floating_point() or not tensor.is_cpu or tensor.layout != torch.strided:
        raise InvalidArgumentError(
            f"{what} must be a dense float tensor on the CPU, not {tensor.dtype} on {tensor.device}"
        )
    return with_type(tensor.resolve_neg() if tensor.is_neg() else tensor, torch.float32)


def with_type(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`Tensor.to` takes a microsecond even to do nothing."""
    return tensor if tensor.dtype is dtype else tensor.to(dtype)
