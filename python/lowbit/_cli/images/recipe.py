"""How a model's images are prepared, and the presets for that."""

from collections.abc import Callable
from dataclasses import dataclass

from .framing import Centre, Framing, Size

DEFAULT_CROP_FRACTION = 0.875


def _usual_framing(size: Size) -> Framing:
    return Centre(size, DEFAULT_CROP_FRACTION, spares_fitting=True)


@dataclass(frozen=True)
class Recipe:
    """A float input gets (pixel / divisor - mean) / std."""

    source: str
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    divisor: float = 255.0
    bgr: bool = False
    """Whether blue comes first, in `mean` and `std` too."""
    interpolation: str = "bilinear"
    size: Size | None = (224, 224)
    """For a model that leaves it free. None if it follows from each image, or is not known."""
    framing: Callable[[Size], Framing] = _usual_framing
    """For the size that the model gets."""
    free_framing: Framing | None = None
    """In its place, while the size follows from each image."""
    pads: bool = False
    """Whether zeros below and to the right fill the size, after normalising."""


PRESETS = {
    "imagenet": Recipe(
        "preset imagenet",
        (0.485, 0.456, 0.406),
        (0.229, 0.224, 0.225),
        framing=lambda size: Centre(size, DEFAULT_CROP_FRACTION, spares_fitting=False),
    ),
    "clip": Recipe(
        "preset clip",
        (0.48145466, 0.4578275, 0.40821073),
        (0.26862954, 0.26130258, 0.27577711),
        interpolation="bicubic",
        framing=lambda size: Centre(size, 1, spares_fitting=False),
    ),
    "signed": Recipe("preset signed", (0.5,), (0.5,)),
    "unit": Recipe("preset unit"),
    "raw": Recipe("preset raw", divisor=1.0),
}
PRESETS_TEXT = "imagenet, clip, signed (-1 to 1), unit (0 to 1) or raw (0 to 255)"
