"""Fitting the arrays of an .npy or .npz file to a model's inputs, and cutting them into samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import plain, plain_type
from .._errors import InvalidArgumentError
from .._files import WatchedFile
from .._session import NodeArg, dtype_of
from .arguments import Shape
from .display import shape_text
from .files import StoredArray, open_arrays


def has_batch_axis(inputs: Sequence[NodeArg]) -> bool:
    """Whether the first axis of every input counts samples, as far as the declared shapes tell."""
    shapes = [value.shape for value in inputs]
    if not all(shapes) or all(len(shape) == 1 for shape in shapes):
        return False
    if any("batch" in str(size).lower() for shape in shapes for size in shape[1:]):
        return False
    return len({shape[0] if isinstance(shape[0], int) else None for shape in shapes}) == 1


@dataclass(frozen=True)
class ArrayFile:
    """A file whose arrays were found to fit a model's inputs."""

    path: Path
    inputs: Sequence[NodeArg]
    keys: Sequence[str]
    """For each input, its array's name."""
    shapes: Sequence[Shape]
    """For each input, the shape of one sample."""
    count: int
    surveyed: WatchedFile

    def samples(self) -> Iterator[dict[str, NDArray[Any]]]:
        with open_arrays(self.path) as arrays:
            self.surveyed.check_unchanged()
            for index in range(self.count):
                sample = {
                    value.name: self._converted(arrays[key].take(shape), value, index)
                    for value, key, shape in zip(self.inputs, self.keys, self.shapes, strict=True)
                }
                self.surveyed.check_unchanged()
                yield sample

    def _converted(self, stored: NDArray[Any], value: NodeArg, index: int) -> NDArray[Any]:
        where = f'{self.path}: sample {index} of input "{value.name}"'
        array = converted(stored, value, where)
        if plain_type(array.dtype).kind == "f" and not (plain(array) < np.inf).all():
            what = "NaN" if np.isnan(plain(array)).any() else "an infinity"  # Masks hold -inf.
            raise InvalidArgumentError(f"{where} holds {what}")
        return array


def converted(stored: NDArray[Any], value: NodeArg, where: str) -> NDArray[Any]:
    """In the input's type, which `check_type` found to be of the same kind."""
    dtype = dtype_of(value)
    if stored.dtype.kind == "V":
        return stored.view(dtype)
    if stored.dtype == dtype:
        return stored
    with np.errstate(all="ignore"):
        array = stored.astype(dtype)
    if stored.dtype.kind == "f":  # A mask's lowest number may become -inf.
        is_lost = ((plain(array) == np.inf) & (stored < np.inf)).any()
    else:
        is_lost = not np.array_equal(plain(array), stored)
    if is_lost:
        raise InvalidArgumentError(f"{where} has values that do not fit {dtype}")
    return array


def survey(path: Path, inputs: Sequence[NodeArg]) -> ArrayFile:
    """Checks the arrays' names, types and shapes, and reads none of their elements."""
    surveyed = WatchedFile(path)
    with open_arrays(path) as stored:
        keys = [array_key(path, stored, value, is_alone=len(inputs) == 1) for value in inputs]
    arrays = [stored[key] for key in keys]
    spare_axes = next(
        (len(a.shape) - len(v.shape) for a, v in zip(arrays, inputs, strict=True) if v.shape), 0
    )
    batched = has_batch_axis(inputs)
    counts, shapes = zip(*(_cut(array.shape, spare_axes, batched) for array in arrays), strict=True)
    for value, array, shape in zip(inputs, arrays, shapes, strict=True):
        check_type(path, value, array.dtype)
        if not fits(shape, value, any_batch=batched and spare_axes != 1):
            raise InvalidArgumentError(
                f"{path} has an array of shape {shape_text(array.shape)}, "
                f'but input "{value.name}" has shape {shape_text(value.shape)}'
            )
    if len(set(counts)) > 1:
        listed = ", ".join(f'{count} of "{key}"' for count, key in zip(counts, keys, strict=True))
        raise InvalidArgumentError(f"{path} has different numbers of samples: {listed}")
    return ArrayFile(path, inputs, keys, shapes, counts[0], surveyed)


def array_key(
    path: Path, arrays: Mapping[str, StoredArray], value: NodeArg, *, is_alone: bool
) -> str:
    """The name of the array for an input. `is_alone` says that the file feeds no other."""
    if value.name in arrays:
        return value.name
    # As in a file of images and their labels.
    shaped = [key for key, array in arrays.items() if len(array.shape) >= len(value.shape)]
    typed = [key for key, array in arrays.items() if _is_same_kind(array.dtype, dtype_of(value))]
    for keys in (list(arrays), shaped, [key for key in shaped or arrays if key in typed]):
        if is_alone and len(keys) == 1:
            return keys[0]
    if "" in arrays:
        raise InvalidArgumentError(
            f"{path} holds one array, but the model has several inputs; "
            "save an .npz file with an array under each input's name"
        )
    raise InvalidArgumentError(
        f'{path} has no array for input "{value.name}", only {", ".join(arrays)}'
    )


def _cut(shape: Shape, spare_axes: int, batched: bool) -> tuple[int, Shape]:
    """How many samples an array holds, and the shape of each."""
    if spare_axes == -1:
        return 1, (1, *shape)
    if spare_axes == 1 and shape:
        return shape[0], shape[1:]
    if batched and shape:
        return shape[0], (1, *shape[1:])
    return 1, shape


def fits(shape: Shape, value: NodeArg, *, any_batch: bool) -> bool:
    if not value.shape:  # A model may state no rank.
        return True
    declared = [None, *value.shape[1:]] if any_batch else value.shape
    return len(shape) == len(declared) and all(
        size == fixed for size, fixed in zip(shape, declared, strict=True) if isinstance(fixed, int)
    )


def _is_same_kind(stored: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    if stored.kind == "V":  # NumPy saves bfloat16 as two bytes of no type.
        return wanted.name == "bfloat16" and stored.itemsize == 2 and not stored.names
    return stored.kind in ("f" if plain_type(wanted).kind == "f" else "biu")


def check_type(path: Path, value: NodeArg, dtype: np.dtype[Any]) -> None:
    wanted = dtype_of(value)
    if _is_same_kind(dtype, wanted):
        return
    if dtype.hasobject:
        raise InvalidArgumentError(f"{path} holds pickled objects, which are never loaded")
    # Converting pixels would hide that they were never normalised.
    hint = "; scale the values as the model expects" if dtype == np.uint8 else ""
    raise InvalidArgumentError(
        f'{path} has an array of {dtype}, but input "{value.name}" is {wanted}{hint}'
    )
