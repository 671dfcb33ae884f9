"""From a module to a quantized ONNX file."""

import inspect
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .._errors import InvalidArgumentError, UnsupportedError
from .._files import naming
from .._quantizer import quantize_model
from .._quantizer.report import QuantizationReport
from .._replacing import check_replaceable, private_folder, real_path
from .._session import InferenceSession
from .._timing import cosine

# So many samples are read ahead, to see which of their sizes vary.
_SAMPLES_AHEAD = 8
_LEAST_COSINE = 0.99


def export(
    model: nn.Module,
    examples: Any,
    path: str | os.PathLike[str],
    calibration: Iterable[Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    **options: Any,
) -> QuantizationReport:
    """Exports `model` in evaluation mode, quantizes it, and writes `path` whole or not at all.

    `examples` are the arguments of one call: a tensor, a tuple, or a dict of keyword arguments.
    Each item of `calibration` has the same form, with tensors or arrays. What it holds besides,
    such as the labels from a `DataLoader`, is ignored.

    Where the model allows it, these axes are free: each input's first, all of an integer or boolean
    input, and those that differ among the first samples. `dynamic_shapes` replaces that choice; it
    and the names are as for `torch.onnx.export`. `options` are those of `lowbit.quantize_model`.
    """
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(f"the model must be an nn.Module, not {type(model).__name__}")
    model = getattr(model, "_orig_mod", model)  # What torch.compile has wrapped.
    inspect.signature(quantize_model).bind("", path, **options)  # Exporting takes long.
    if isinstance(calibration, Mapping | Tensor | np.ndarray):
        raise InvalidArgumentError("calibration must yield samples; for one, put it in a list")
    target = Path(path)
    check_replaceable(target)
    call = _Call(model, examples)
    samples = (call.tensors_of(each, number) for number, each in enumerate(calibration or (), 1))
    first = list(itertools.islice(samples, _SAMPLES_AHEAD))
    with naming(target, "write"), private_folder(real_path(target).parent) as folder:
        source = folder / "float.onnx"
        with _evaluating(model), torch.no_grad():
            torch.onnx.export(
                model,
                call.args,
                source,
                kwargs=call.kwargs,
                input_names=input_names,
                output_names=output_names or _output_names(model(*call.args, **call.kwargs)),
                dynamic_shapes=call.free_axes(first) if dynamic_shapes is None else dynamic_shapes,
                dynamo=True,
                verbose=False,
            )
            names = _check(source, call)
        feeds = (_feeds(names, tensors) for tensors in itertools.chain(first, samples))
        return quantize_model(source, target, None if calibration is None else feeds, **options)


class _Call:
    """The example arguments, by which samples are read."""

    def __init__(self, model: nn.Module, examples: Any) -> None:
        self.model = model
        parameters = inspect.signature(model.forward).parameters.values()
        self._order = [
            p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        self.args: tuple[Any, ...] = ()
        self.kwargs: dict[str, Any] = {}
        if isinstance(examples, Mapping):
            names = [name for name in self._order if name in examples]
            names += [name for name in examples if name not in names]
            self.kwargs = _as_tensors({name: examples[name] for name in names})
        else:
            self.args = _as_tensors(_as_tuple(examples))
        # The exporter would make one input of a tensor that is given twice.
        self.args, self.kwargs = pytree.tree_map_only(
            Tensor, Tensor.clone, (self.args, self.kwargs)
        )
        self.tensors = _tensors_in((self.args, self.kwargs))
        if not self.tensors:
            raise InvalidArgumentError("the examples hold no tensor")

    def tensors_of(self, sample: Any, number: int) -> list[Tensor]:
        names = list(self.kwargs) or self._order[: len(self.args)]
        if not isinstance(sample, Mapping):
            values = _as_tuple(sample)[: len(self.kwargs or self.args)]
        elif missing := [name for name in names if name not in sample]:
            raise InvalidArgumentError(f"calibration sample {number} has no {missing[0]!r}")
        else:
            values = tuple(sample[name] for name in names)
        tensors = _tensors_in(_as_tensors(values))
        if [each.dim() for each in tensors] != [each.dim() for each in self.tensors]:
            raise InvalidArgumentError(
                f"calibration sample {number} has the shapes {[list(x.shape) for x in tensors]}, "
                f"but the examples have {[list(x.shape) for x in self.tensors]}"
            )
        return tensors

    def free_axes(self, samples: Sequence[Sequence[Tensor]]) -> Any:
        shapes = torch.export.ShapesCollection()
        for tensor, *others in zip(self.tensors, *samples, strict=True):
            shapes[tensor] = {
                axis: torch.export.Dim.AUTO
                for axis, size in enumerate(tensor.shape)
                if axis == 0
                or not tensor.is_floating_point()
                or any(other.shape[axis] != size for other in others)
            }
        return shapes.dynamic_shapes(self.model, self.args, self.kwargs)


def _as_tuple(arguments: Any) -> tuple[Any, ...]:
    return tuple(arguments) if isinstance(arguments, tuple | list) else (arguments,)


def _as_tensors(arguments: Any) -> Any:
    return pytree.tree_map_only(np.ndarray, torch.tensor, arguments)


def _tensors_in(values: Any) -> list[Tensor]:
    return [each for each in pytree.tree_leaves(values) if isinstance(each, Tensor)]


def _output_names(results: Any) -> list[str] | None:
    """The keys of a dict of tensors, such as Hugging Face's models return."""
    is_flat = isinstance(results, Mapping) and all(map(torch.is_tensor, results.values()))
    return list(map(str, results)) if is_flat else None


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _feeds(names: Sequence[str], tensors: Sequence[Tensor]) -> dict[str, Any]:
    return {name: each.detach().cpu() for name, each in zip(names, tensors, strict=True)}


def _check(source: Path, call: _Call) -> list[str]:
    """Compares the float file with the model, and returns the names of its inputs."""
    session = InferenceSession(source)
    names = [each.name for each in session.get_inputs()]
    if len(names) != len(call.tensors):
        raise UnsupportedError(f"the exported model has the inputs {names}, which are not tensors")
    results = session.run(None, _feeds(names, call.tensors))
    with torch.random.fork_rng(devices=[]):
        runs = [_results(call) for _ in range(2)]
    for output, ours, theirs, again in zip(session.get_outputs(), results, *runs, strict=False):
        is_repeatable = theirs.dtype.kind == "f" and np.array_equal(theirs, again)
        if is_repeatable and not cosine(_finite(ours), _finite(theirs)) >= _LEAST_COSINE:
            raise UnsupportedError(
                f'PyTorch\'s exporter wrote a model whose output "{output.name}" differs from the '
                "module's on the examples"
            )
    return names


def _results(call: _Call) -> list[NDArray[Any]]:
    args, kwargs = pytree.tree_map_only(Tensor, Tensor.clone, (call.args, call.kwargs))
    tensors = _tensors_in(call.model(*args, **kwargs))
    return [(x.float() if x.is_floating_point() else x).numpy(force=True) for x in tensors]


def _finite(array: NDArray[Any]) -> NDArray[Any]:
    return np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
