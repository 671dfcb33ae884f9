"""Choosing the modules of a model to quantize, and replacing them."""

import copy
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import torch
from torch import nn
from torch.nn.utils import parametrize

from ..._arguments import integer
from ..._errors import InvalidArgumentError
from . import recurrent
from .linear import Linear
from .matrices import Format
from .tables import Embedding, EmbeddingBag

Selector: TypeAlias = str | type

_REPLACEMENTS: dict[type, Callable[[Any, Format], nn.Module]] = {
    nn.Linear: Linear,
    nn.LSTM: recurrent.LSTM,
    nn.GRU: recurrent.GRU,
    nn.RNN: recurrent.RNN,
    nn.LSTMCell: recurrent.LSTMCell,
    nn.GRUCell: recurrent.GRUCell,
    nn.RNNCell: recurrent.RNNCell,
    nn.Embedding: Embedding,
    nn.EmbeddingBag: EmbeddingBag,
}
_TABLES = (nn.Embedding, nn.EmbeddingBag)
_BITS = dict.fromkeys(("qint8", "quint8", "int8", "uint8"), 8)
_BITS |= dict.fromkeys(("quint4x2", "int4", "uint4"), 4) | {"float16": 16}
_BLOCK_SIZES = (16, 32, 64, 128, 256)


def quantize_dynamic(
    model: nn.Module,
    qconfig_spec: Collection[Selector] | Mapping[Selector, Any] | None = None,
    dtype: torch.dtype | None = None,
    mapping: Mapping[type, Any] | None = None,
    inplace: bool = False,
    *,
    bits: int | None = None,
    block_size: int = 32,
) -> nn.Module:
    """Returns `model` in evaluation mode, with quantized linear, recurrent and embedding layers.

    The first five arguments are those of `torch.ao.quantization.quantize_dynamic`. `qconfig_spec`
    is a set of types and names of submodules, or a dict from those to a QConfig, a dtype, a number
    of bits, or None to leave them in float. Only the types that `mapping` has as keys are replaced.

    `bits` is 8, the default, or 4 with a scale for each `block_size` weights, or 16 for float16.
    """
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(f"the model must be an nn.Module, not {type(model).__name__}")
    if integer(block_size, "block_size") not in _BLOCK_SIZES:
        raise InvalidArgumentError(f"block_size must be one of {_BLOCK_SIZES}, not {block_size}")
    choices = _choices(model, qconfig_spec, dtype, bits)
    made: dict[int, nn.Module] = {}
    tables: dict[tuple[int, int], torch.Tensor] = {}
    for name, module, width in _chosen(model, "", choices, None):
        if id(module) in made or (mapping is not None and _type_of(module) not in mapping):
            continue
        if obstacle := _obstacle(module):
            warnings.warn(f"{name or 'the model'} stays in float: {obstacle}", stacklevel=2)
            continue
        try:
            new = made[id(module)] = _replacement(module, Format(width, block_size))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{name or 'the model'}: {error}") from None
        if type(module) in _TABLES:  # Tied tables stay tied.
            new.table = tables.setdefault((id(module.weight), width), new.table)
    if not inplace:
        # With the replacements as its memo, the copy leaves out the float weights.
        return copy.deepcopy(model, dict(made)).eval()
    for parent in list(model.modules()):
        for name, child in parent._modules.items():
            parent._modules[name] = made.get(id(child), child)
    return made.get(id(model), model).eval()


def _choices(
    model: nn.Module, spec: Any, dtype: Any, bits: int | None
) -> dict[Selector, int | None]:
    widths = {_bits_of(each) for each in (dtype, bits) if each is not None}
    if len(widths) > 1 and dtype is not torch.qint8:
        raise InvalidArgumentError(f"dtype is {dtype}, but bits is {bits}")
    width = bits or min(widths, default=8)
    if spec is None:
        # PyTorch has these two types for tables alone.
        is_for_tables = bits is None and dtype in (torch.quint8, torch.quint4x2)
        spec = _TABLES if is_for_tables else list(_REPLACEMENTS)
    if isinstance(spec, str | type):
        spec = [spec]
    names = {name for name, _ in model.named_modules(remove_duplicate=False)}
    for key in spec:
        if not isinstance(key, type) and key not in names:
            raise InvalidArgumentError(f"{key!r} is neither a type nor the name of a submodule")
    if not isinstance(spec, Mapping):
        return dict.fromkeys(spec, width)
    return {key: None if each is None else bits or _bits_of(each) for key, each in spec.items()}


def _bits_of(choice: Any) -> int:
    if hasattr(choice, "weight"):  # A QConfig, whose observer knows the type.
        choice = choice.weight().dtype
    bits = choice if isinstance(choice, int) else _BITS.get(str(choice).removeprefix("torch."))
    if bits is None or bits not in _BITS.values():
        raise InvalidArgumentError(f"weights can have 8, 4 or 16 bits, but not {choice!r}")
    return bits


def _type_of(module: nn.Module) -> type:
    kind: type = parametrize.type_before_parametrizations(module)
    return kind


def _chosen(
    module: nn.Module, name: str, choices: Mapping[Selector, int | None], inherited: int | None
) -> list[tuple[str, nn.Module, int]]:
    """A name counts before a type, and both before the parent's choice. A subclass may compute
    something else, so only the exact types are replaced."""
    bits = choices.get(name, choices.get(_type_of(module), inherited))
    if _type_of(module) in _REPLACEMENTS:
        return [(name, module, bits)] if bits else []
    prefix = f"{name}." if name else ""
    children = module.named_children()
    return [each for key, child in children for each in _chosen(child, prefix + key, choices, bits)]


def _obstacle(module: nn.Module) -> str | None:
    if getattr(module, "proj_size", 0):
        return "lowbit has no LSTM with projections"
    if getattr(module, "max_norm", None) is not None:
        return "max_norm changes the table as it runs"
    if any(each.numel() == 0 or not each.is_floating_point() for each in module.parameters()):
        return "its weights are empty or not real"
    return None


def _replacement(module: nn.Module, form: Format) -> nn.Module:
    # Pruning and the older normalisations of weights compute them in a hook.
    computing = [hook for hook in module._forward_pre_hooks.values() if _computes_weights(hook)]
    with torch.no_grad():
        for hook in computing:
            hook(module, ())
        new = _REPLACEMENTS[_type_of(module)](module, form)
    for key, hook in module._forward_pre_hooks.items():
        if hook not in computing:
            with_kwargs = key in module._forward_pre_hooks_with_kwargs
            new.register_forward_pre_hook(hook, with_kwargs=with_kwargs)
    for key, hook in module._forward_hooks.items():
        new.register_forward_hook(hook, with_kwargs=key in module._forward_hooks_with_kwargs)
    return new


def _computes_weights(hook: object) -> bool:
    return type(hook).__module__.startswith("torch.nn.utils.")
