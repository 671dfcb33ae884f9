"""From image files to a model's input."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._dtypes import plain, plain_type
from ..._errors import FileError, InvalidArgumentError
from ..._session import NodeArg, dtype_of
from ..display import shape_text
from .choosing import Chooser
from .decoding import SUFFIXES, read_rgb
from .framing import Centre, Framing, ScaleThenCrop, Size, size_text, stretched
from .options import ImageOptions, add_options
from .recipe import DEFAULT_CROP_FRACTION, Recipe
from .stated import stated_by_model

__all__ = [
    "SUFFIXES",
    "Chooser",
    "ImageOptions",
    "Reader",
    "add_options",
    "read_rgb",
    "stated_by_model",
]

_DEFAULT_SIZE = 224, 224


class Reader:
    """Prepares images for one input."""

    def __init__(self, value: NodeArg, chooser: Chooser, own: Recipe | None = None) -> None:
        """`own` is what the model's file says."""
        self._name, self._dtype = value.name, dtype_of(value)
        self._scale, self._zero_point = value.scale, value.zero_point or 0
        self._is_real = plain_type(self._dtype).kind == "f" or bool(value.scale)
        options = chooser.options
        self._channels_last, self._channels, fixed = _layout(value, options)
        if not self._is_real and self._dtype != np.uint8:
            raise InvalidArgumentError(
                f'input "{value.name}" is {self._dtype}, but an image can feed only floats or uint8'
            )
        if not self._is_real and (options.mean or options.std):
            raise InvalidArgumentError(
                f'input "{value.name}" is uint8: it takes no --mean or --std'
            )
        self._recipe = chooser.recipe(value.name, self._channels, own, is_real=self._is_real)
        self._size, self._framing = self._choose_framing(fixed, options)
        if self._is_real:
            self._check_values(options)

    @property
    def has_one_size(self) -> bool:
        return self._size is not None

    def read(self, path: Path) -> NDArray[Any]:
        """One image, with no batch axis. Raises `FileError` if the file is at fault."""
        from PIL import Image

        image = read_rgb(path)
        method = Image.Resampling[self._recipe.interpolation.upper()]
        try:
            image = self._framing.apply(
                image if self._channels == 3 else image.convert("L"), method
            )
        except ValueError as error:
            raise FileError(f"{path}: {error}") from None
        pixels = np.atleast_3d(np.asarray(image))[..., :: -1 if self._recipe.bgr else 1]
        array = self._normalised(pixels) if self._is_real else pixels
        if self._recipe.pads and self._size:
            below, right = np.subtract(self._size, array.shape[:2]).clip(0)
            array = np.pad(
                array, [(0, below), (0, right), (0, 0)], constant_values=self._zero_point
            )
        return np.ascontiguousarray(array if self._channels_last else array.transpose(2, 0, 1))

    def report(self) -> dict[str, Any]:
        recipe = self._recipe
        values = {"divisor": recipe.divisor, "mean": recipe.mean, "std": recipe.std}
        return {
            "input": self._name,
            "source": recipe.source,
            "size": self._size,
            "resize": str(self._framing),
            "interpolation": recipe.interpolation,
            "channels": "grey" if self._channels == 1 else "BGR" if recipe.bgr else "RGB",
            "layout": "nhwc" if self._channels_last else "nchw",
            **(values if self._is_real else dict.fromkeys(values)),
        }

    def summary(self) -> str:
        facts = self.report()
        values = "pixels as they are"
        if self._is_real:
            mean, std = (",".join(f"{each:g}" for each in facts[key]) for key in ("mean", "std"))
            values = f"pixel / {facts['divisor']:g}, mean {mean}, std {std}"
        return "{resize}, {interpolation}; {channels}, {0} ({source})".format(values, **facts)

    def _choose_framing(
        self, fixed: list[int | None], options: ImageOptions
    ) -> tuple[Size | None, Framing]:
        recipe = self._recipe
        is_stated = any((*fixed, options.size, options.resize, options.crop_fraction))
        if not is_stated and not recipe.size and recipe.free_framing:
            return None, recipe.free_framing
        if not (recipe.size or recipe.free_framing or options.size or all(fixed)):
            raise InvalidArgumentError(
                f'{recipe.source} has no size, and input "{self._name}" leaves it free; give --size'
            )
        free = options.size or recipe.size or _DEFAULT_SIZE
        size = fixed[0] or free[0], fixed[1] or free[1]
        if options.resize == "stretch":
            return size, ScaleThenCrop(stretched(size))
        if options.resize or options.crop_fraction:
            fraction = options.crop_fraction or DEFAULT_CROP_FRACTION
            return size, Centre(size, fraction, spares_fitting=False)
        return size, recipe.framing(size)

    def _check_values(self, options: ImageOptions) -> None:
        recipe = self._recipe
        names = [
            f"--{name}" if getattr(options, name) else f"the {name} of {recipe.source}"
            for name in ("mean", "std")
        ]
        for name, values in zip(names, (recipe.mean, recipe.std), strict=True):
            if len(values) != self._channels and (len(set(values)) > 1 or len(values) == 2):
                raise InvalidArgumentError(
                    f"{name} has {len(values)} numbers, but the channel count is {self._channels}"
                )
        if 0 in recipe.std:
            raise InvalidArgumentError(f"{names[1]} must not be 0")
        if not np.isfinite(plain(self._normalised(np.array([[0], [255]], np.uint8)))).all():
            raise InvalidArgumentError(
                f"{' and '.join(names)} give values that {self._dtype} cannot hold"
            )

    def _normalised(self, pixels: NDArray[np.uint8]) -> NDArray[Any]:
        recipe = self._recipe
        with np.errstate(all="ignore"):
            mean, std = (
                np.array(v[: self._channels], np.float32) for v in (recipe.mean, recipe.std)
            )
            scaled = pixels.astype(np.float32) / np.float32(recipe.divisor)
            values = (scaled - mean) / std
            if self._scale:
                limits = np.iinfo(self._dtype)
                levels = np.rint(values / np.float32(self._scale)) + self._zero_point
                values = levels.clip(limits.min, limits.max)
            return values.astype(self._dtype, copy=False)


def _layout(value: NodeArg, options: ImageOptions) -> tuple[bool, int, list[int | None]]:
    """Whether channels come last, their count, and the height and width where they are fixed."""
    described = f'input "{value.name}" has shape {shape_text(value.shape)}'
    # A model may state no rank at all.
    sizes = [size if isinstance(size, int) else None for size in value.shape] or [None] * 4
    if len(sizes) not in (3, 4):
        raise InvalidArgumentError(f"{described}, which is not an image's; give it an .npy file")
    looks_last = sizes[-3] not in (1, 3) and sizes[-1] in (1, 3)
    last = options.layout == "nhwc" if options.layout else looks_last
    channels, *extent = [sizes[-1], *sizes[-3:-1]] if last else sizes[-3:]
    if channels not in (None, 1, 3) or 0 in extent:
        raise InvalidArgumentError(f"{described}, but an image has pixels of 1 or 3 channels")
    if options.size and any(f not in (None, s) for f, s in zip(extent, options.size, strict=True)):
        raise InvalidArgumentError(f"{described}, so --size cannot be {size_text(options.size)}")
    return last, channels or 3, extent
