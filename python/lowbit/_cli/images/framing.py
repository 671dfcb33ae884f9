"""Bringing an image to a model's size. Sizes are (height, width), as in a tensor's shape.

Libraries differ in how they round sizes and offsets. Each rule here gives the same pixels as the
library that a model's configuration was written for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from PIL.Image import Image

Size: TypeAlias = tuple[int, int]

LARGEST_SIDE = 1 << 15
_MOST_PIXELS = 1 << 28


def size_text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


@dataclass(frozen=True)
class Scaling:
    """A rule from an image's size to the size that it is resampled to."""

    text: str
    apply: Callable[[int, int], Size]


UNSCALED = Scaling("not resized", lambda height, width: (height, width))


def stretched(size: Size) -> Scaling:
    return Scaling(f"stretched to {size_text(size)}", lambda height, width: size)


def by_shorter_side(shorter: int, longest: int | None = None) -> Scaling:
    def apply(height: int, width: int) -> Size:
        short, long = sorted((height, width))
        side = min(shorter, longest * short / long) if longest else shorter
        if round(side) == short:
            return height, width
        sides = round(side), int(side * long / short)
        return sides if height <= width else sides[::-1]

    limit = f", longer at most {longest}" if longest else ""
    return Scaling(f"shorter side to {shorter}{limit}", apply)


def rounded_down(scaling: Scaling, multiple: int) -> Scaling:
    def apply(height: int, width: int) -> Size:
        height, width = scaling.apply(height, width)
        return height - height % multiple, width - width % multiple

    return Scaling(f"{scaling.text}, in multiples of {multiple}", apply)


def covering(size: Size) -> Scaling:
    return _proportional(f"scaled to cover {size_text(size)}", size, max, round)


def within(size: Size, rounding: Callable[[float], int]) -> Scaling:
    return _proportional(f"scaled to fit in {size_text(size)}", size, min, rounding)


def _proportional(
    text: str, size: Size, choose: Callable[[float, float], float], rounding: Callable[[float], int]
) -> Scaling:
    def apply(height: int, width: int) -> Size:
        zoom = choose(size[0] / height, size[1] / width)
        return rounding(height * zoom), rounding(width * zoom)

    return Scaling(text, apply)


def near(size: Size, multiple: int, *, keeps_aspect: bool) -> Scaling:
    """For models of depth, which take any multiple of their patch size."""

    def apply(height: int, width: int) -> Size:
        zooms = [size[0] / height, size[1] / width]
        if keeps_aspect:
            zooms = [min(zooms, key=lambda zoom: abs(1 - zoom))] * 2
        patches = round(height * zooms[0] / multiple), round(width * zooms[1] / multiple)
        return patches[0] * multiple, patches[1] * multiple

    return Scaling(f"scaled to about {size_text(size)}, in multiples of {multiple}", apply)


@dataclass(frozen=True)
class ScaleThenCrop:
    scaling: Scaling
    crop: Size | None = None
    rounding: Callable[[float], int] = round
    """Of the crop's offsets."""
    border: tuple[int, ...] = (0, 0, 0)
    """The colour around an image that is smaller than the crop."""

    def __str__(self) -> str:
        return self.scaling.text + (
            f", then the centre {size_text(self.crop)}" if self.crop else ""
        )

    def apply(self, image: "Image", method: int) -> "Image":
        from PIL import Image

        height, width = (max(side, 1) for side in self.scaling.apply(image.height, image.width))
        if height * width > _MOST_PIXELS:
            raise ValueError(f"it would be {size_text((height, width))} pixels after resizing")
        image = image.resize((width, height), method)
        if self.crop is None:
            return image
        left, top = (
            self.rounding((width - self.crop[1]) / 2),
            self.rounding((height - self.crop[0]) / 2),
        )
        result = Image.new(image.mode, self.crop[::-1], self.border[: len(image.mode)])
        result.paste(image, (-left, -top))
        return result


@dataclass(frozen=True)
class Centre:
    """The largest centre of this shape, or a fraction of it, resampled in one step."""

    size: Size
    fraction: float
    spares_fitting: bool
    """Whether an image that has the size already is taken whole."""

    def __str__(self) -> str:
        return f"the central {self.fraction * 100:g}% to {size_text(self.size)}"

    def apply(self, image: "Image", method: int) -> "Image":
        height, width = self.size
        if self.spares_fitting and image.size == (width, height):
            return image
        zoom = min(image.width / width, image.height / height) * self.fraction
        left = max(0, image.width - width * zoom) / 2
        top = max(0, image.height - height * zoom) / 2
        box = left, top, image.width - left, image.height - top
        return image.resize((width, height), method, box)


Framing: TypeAlias = ScaleThenCrop | Centre
