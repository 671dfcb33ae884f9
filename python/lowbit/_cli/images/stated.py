"""What a TFLite model's own file says about the range of its pixels."""

import math

import numpy as np

from ..._session import InferenceSession, NodeArg, dtype_of
from .recipe import Recipe

_USUAL_RANGES = (0, 1), (-1, 1), (0, 255)
# Calibration may miss the darkest and the brightest pixels by a few levels.
_RANGE_TOLERANCE = 0.02


def stated_by_model(session: InferenceSession, value: NodeArg) -> Recipe | None:
    is_first = value.name == session.get_inputs()[0].name
    properties = session.get_modelmeta().custom_metadata_map if is_first else {}
    return _from_scale(value) or _from_metadata(properties)


def _from_metadata(properties: dict[str, str]) -> Recipe | None:
    try:
        mean, std = (
            tuple(map(float, properties[f"tflite.input_{name}"].split(",")))
            for name in ("mean", "std")
        )
    except (KeyError, ValueError):
        return None
    return Recipe("the model's metadata", mean, std, divisor=1.0)


def _from_scale(value: NodeArg) -> Recipe | None:
    """If the 256 levels span a usual range of pixels, each level is one value of a pixel."""
    if not value.scale or dtype_of(value) not in (np.uint8, np.int8):
        return None
    black = np.iinfo(dtype_of(value)).min - (value.zero_point or 0)
    ends = black * value.scale, (black + 255) * value.scale
    for low, high in _USUAL_RANGES:
        if math.dist(ends, (low, high)) <= _RANGE_TOLERANCE * (high - low):
            return Recipe("the input's scale", (-black,), (1 / value.scale,), divisor=1.0)
    return None
