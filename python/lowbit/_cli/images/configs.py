"""Reading a model's preprocessing from the files that transformers and timm save with it."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from ..._errors import FileError
from ..._files import naming
from .. import hub
from . import framing
from .framing import Framing, ScaleThenCrop, Scaling, Size
from .recipe import DEFAULT_CROP_FRACTION, PRESETS_TEXT, Recipe

Config: TypeAlias = Mapping[str, Any]

_ADVICE = f"give --preprocess with {PRESETS_TEXT}, or give --mean and --std"
_NAMES = ("preprocessor_config.json", "processor_config.json", "config.json")
_IMAGE_KEYS = {"image_mean", "image_processor_type", "do_resize", "do_rescale", "crop_size"}
# By Pillow's numbers, which transformers stores.
_INTERPOLATIONS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}

# What a processor of transformers does where its file is silent, by the start of its class's name.
_DETECTORS = ("detr", "conditionaldetr", "deformabledetr", "yolos")
_SIZE_IS_SHORTER_SIDE = (
    *("bit", "clip", "chineseclip", "convnext", "levit", "mobilenet", "mobilevit", "poolformer"),
    *_DETECTORS,
)
_BICUBIC = (
    *("beit", "bit", "blip", "clip", "chineseclip", "convnext", "deit", "dpt", "efficientnet"),
    *("levit", "mobilevit", "poolformer", "siglip"),
)
_CROPS_ONLY_IF_ASKED = ("beit", "efficientnet")
_CROPS_BY_DEFAULT = (
    "bit",
    "clip",
    "chineseclip",
    "deit",
    "levit",
    "mobilenet",
    "mobilevit",
    "poolformer",
)
_SCALES_BEYOND_THE_CROP = ("deit", "mobilenet")
# Steps of other processors, which cut an image into tiles or need more than an image.
_OTHER_STEPS = (
    *("do_image_splitting", "image_grid_pinpoints", "max_pixels", "max_num_patches", "max_patches"),
    *("do_thumbnail", "do_align_long_axis", "do_crop_margin", "crop_to_patches", "size_divisor"),
)


def find(model: hub.ModelArgument, cleanup: ExitStack) -> Recipe | None:
    """Looks beside the model, and then in its repository's root."""
    for fetch in _folders(model, cleanup):
        for name in _NAMES:
            if (path := fetch(name)) and (recipe := _read(path, fetch)):
                return recipe
    return None


def read(path: Path) -> Recipe:
    if recipe := _read(path, _in_folder(path.parent)):
        return recipe
    raise FileError(f"{path} does not say how images are prepared, as transformers or timm would")


_Fetch: TypeAlias = Callable[[str], Path | None]


def _in_folder(folder: Path) -> _Fetch:
    return lambda name: folder / name if (folder / name).is_file() else None


def _in_repository(model: hub.HubFile, folder: PurePosixPath, cleanup: ExitStack) -> _Fetch:
    return lambda name: hub.fetch_neighbour(model, str(folder / name), cleanup)


def _folders(model: hub.ModelArgument, cleanup: ExitStack) -> Iterator[_Fetch]:
    if isinstance(model, Path):
        yield _in_folder(model.parent)
        if (folder := model.parent.resolve()).name == "onnx":
            yield _in_folder(folder.parent)
    else:
        for each in PurePosixPath(model.name).parents:
            yield _in_repository(model, each, cleanup)


def _load(path: Path) -> Config:
    try:
        with naming(path):
            config = json.loads(path.read_bytes(), object_hook=_without_nulls)
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not valid JSON: {error}; {_ADVICE}") from None
    return config if isinstance(config, dict) else {}


def _without_nulls(config: Config) -> Config:
    """A null asks for the default."""
    return {key: value for key, value in config.items() if value is not None}


def _read(path: Path, fetch: _Fetch) -> Recipe | None:
    """None for a file about something else, such as a text or audio model's."""
    config = _load(path)
    try:
        timm = config.get("pretrained_cfg") or config.get("data_config")
        if timm is None and "architecture" in config:  # As older releases of timm wrote it.
            timm = config
        if timm and "input_size" in timm and "mean" in timm:
            return _from_timm(str(path), timm)
        config = config.get("image_processor", config)
        if not _IMAGE_KEYS & config.keys():
            return None
        kind = config.get("image_processor_type") or config.get("feature_extractor_type")
        if not kind and (model_config := fetch("config.json")):
            kind = _load(model_config).get("model_type")
        kind = re.sub("[-_]", "", kind or "").lower()
        if _lacks_a_size(config):
            return _at_the_models_size(str(path), config, kind)
        return _from_transformers(str(path), config, kind)
    except (KeyError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else error
        raise FileError(f"{path}: cannot follow it: {problem}; {_ADVICE}") from None


def _numbers(config: Config, key: str) -> tuple[float, ...]:
    values = config[key] if isinstance(config[key], list) else [config[key]]
    if not values or not all(type(v) in (int, float) and math.isfinite(v) for v in values):
        raise ValueError(f'"{key}" is not a list of numbers')
    return tuple(map(float, values))


def _positive(config: Config, key: str, default: float) -> float:
    value = config.get(key, default)
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise ValueError(f'"{key}" is not a positive number')
    return float(value)


def _flag(config: Config, key: str, default: bool) -> bool:
    value = config.get(key, default)
    if value not in (True, False):
        raise ValueError(f'"{key}" is not true or false')
    return bool(value)


def _side(value: Any) -> int:
    if type(value) not in (int, float) or not 0 < value <= framing.LARGEST_SIDE or value % 1:
        raise ValueError(f"{value!r} is not a size")
    return int(value)


def _size(value: Any) -> Size:
    if isinstance(value, dict):
        return _side(value["height"]), _side(value["width"])
    height, width = value if isinstance(value, list) else (value, value)
    return _side(height), _side(width)


def _from_timm(source: str, config: Config) -> Recipe:
    fraction = _positive(config, "crop_pct", DEFAULT_CROP_FRACTION)
    size = _size(config["input_size"][-2:])
    test_size = _size((config.get("test_input_size") or config["input_size"])[-2:])
    test_fraction = _positive(config, "test_crop_pct", fraction)
    mean = _numbers(config, "mean")
    mode = config.get("crop_mode", "center")
    interpolation = config.get("interpolation", "bicubic")
    if mode not in ("center", "squash", "border"):
        raise ValueError(f'"crop_mode" is {mode!r}')
    if interpolation not in _INTERPOLATIONS.values():
        raise ValueError(f'"interpolation" is {interpolation!r}')

    def frame(wanted: Size) -> Framing:
        kept = test_fraction if wanted == test_size != size else fraction
        outer = int(wanted[0] / kept), int(wanted[1] / kept)
        if mode == "squash":
            return ScaleThenCrop(framing.stretched(outer), wanted)
        if mode == "border":
            colour = tuple(round(255 * value) for value in (mean * 3)[:3])
            return ScaleThenCrop(framing.within(outer, round), wanted, _border_offset, colour)
        is_square = outer[0] == outer[1]
        scaling = framing.by_shorter_side(outer[0]) if is_square else framing.covering(outer)
        return ScaleThenCrop(scaling, wanted)

    std = _numbers(config, "std")
    return Recipe(source, mean, std, interpolation=interpolation, size=size, framing=frame)


def _border_offset(half_excess: float) -> int:
    """timm rounds the width of a border down, and the offset of a crop to even."""
    return round(half_excess) if half_excess > 0 else math.ceil(half_excess)


def _lacks_a_size(config: Config) -> bool:
    return ("size" not in config and _flag(config, "do_resize", True)) or (
        "crop_size" not in config and _flag(config, "do_center_crop", False)
    )


def _at_the_models_size(source: str, config: Config, kind: str) -> Recipe:
    """The size that the model gets stands in for those that the file leaves out."""
    crop = _size(config["crop_size"]) if "crop_size" in config else None

    def completed(wanted: Size) -> Recipe:
        sizes: dict[str, Any] = {}
        if _flag(config, "do_center_crop", kind.startswith(_CROPS_BY_DEFAULT)):
            sizes["crop_size"] = list(wanted)
        kept = DEFAULT_CROP_FRACTION if kind.startswith(_SCALES_BEYOND_THE_CROP) else 1
        height, width = (int(side / kept) for side in crop or wanted)
        sizes["size"] = height if height == width else [height, width]
        return _from_transformers(source, {**sizes, **config}, kind)

    # Any size shows the file's other settings, and their mistakes.
    recipe = completed((224, 224))
    return replace(
        recipe, size=crop, framing=lambda size: completed(size).framing(size), free_framing=None
    )


def _from_transformers(source: str, config: Config, kind: str) -> Recipe:
    if step := next((key for key in _OTHER_STEPS if config.get(key)), None):
        raise ValueError(f'lowbit has no step "{step}"')
    resample = config.get("resample", 3 if kind.startswith(_BICUBIC) else 2)
    if resample not in _INTERPOLATIONS:
        raise ValueError(f'"resample" is {resample!r}')
    scaling, scaled_size, crop = _geometry(config, kind)
    padded = None
    if _flag(config, "do_pad", False):
        if config.get("pad_size"):
            padded = _size(config["pad_size"])
        elif not kind.startswith((*_DETECTORS, "rtdetr")):  # They pad only within a batch.
            raise ValueError('lowbit has no step "do_pad" without a "pad_size"')
    size = padded or crop or scaled_size
    stated = ScaleThenCrop(scaling, crop, math.floor)

    def frame(wanted: Size) -> Framing:
        """A model may have been exported at another size. It then sees the same part."""
        if wanted == size:
            return stated
        if not crop:
            return ScaleThenCrop(framing.stretched(wanted))

        def zoomed(height: int, width: int) -> Size:
            height, width = scaling.apply(height, width)
            zoom = max(wanted[0] / crop[0], wanted[1] / crop[1])
            return round(height * zoom), round(width * zoom)

        text = f"{scaling.text} for each {framing.size_text(crop)}"
        return ScaleThenCrop(Scaling(text, zoomed), wanted, math.floor)

    divisor, mean, std = _values(config, kind)
    bgr = _flag(config, "do_flip_channel_order", kind.startswith("mobilevit"))
    interpolation = _INTERPOLATIONS[resample]
    return Recipe(source, mean, std, divisor, bgr, interpolation, size, frame, stated, bool(padded))


def _values(config: Config, kind: str) -> tuple[float, tuple[float, ...], tuple[float, ...]]:
    """The divisor, the mean and the deviation."""
    rescales = _flag(config, "do_rescale", True)
    divisor = 1 / _positive(config, "rescale_factor", 1 / 255) if rescales else 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    if _flag(config, "do_normalize", not kind.startswith("rtdetr")) and "mobilevit" not in kind:
        mean, std = _numbers(config, "image_mean"), _numbers(config, "image_std")
    if rescales and _flag(config, "rescale_offset", False):
        mean = tuple(value + 1 for value in mean)
    if _flag(config, "include_top", kind.startswith("efficientnet")):  # It divides once more.
        again = _numbers(config, "image_std")
        std = tuple(value * std[index % len(std)] for index, value in enumerate(again))
    return round(divisor, 9), mean, std


def _geometry(config: Config, kind: str) -> tuple[Scaling, Size | None, Size | None]:
    """The scaling, its result if that is the same for all images, and the crop."""
    crops = "crop_size" in config and not kind.startswith(_CROPS_ONLY_IF_ASKED)
    crop = _size(config["crop_size"]) if _flag(config, "do_center_crop", crops) else None
    if not _flag(config, "do_resize", True):
        return framing.UNSCALED, None, crop
    size = config["size"]
    if not isinstance(size, dict | list) and (
        kind.startswith(_SIZE_IS_SHORTER_SIDE) or "crop_pct" in config or (crop and not kind)
    ):
        longest = config.get("max_size", 1333 if kind.startswith(_DETECTORS) else None)
        size = {"shortest_edge": size, "longest_edge": longest}

    if not isinstance(size, dict) or "height" in size:
        fixed = _size(size)
        multiple = _side(config.get("ensure_multiple_of", 1))
        keeps_aspect = _flag(config, "keep_aspect_ratio", False)
        if keeps_aspect or multiple > 1:
            return framing.near(fixed, multiple, keeps_aspect=keeps_aspect), None, crop
        return framing.stretched(fixed), fixed, crop
    if "max_height" in size:
        bounds = _side(size["max_height"]), _side(size["max_width"])
        return framing.within(bounds, int), None, crop
    if "shortest_edge" not in size:
        return framing.within(_size(size["longest_edge"]), lambda x: int(x + 0.5)), None, crop

    side = _side(size["shortest_edge"])
    if kind.startswith("poolformer"):
        side = int(side / _positive(config, "crop_pct", 0.9))
    elif kind.startswith("levit"):
        side = int(256 / 224 * side)
    elif kind.startswith("convnext") or "crop_pct" in config:
        if side >= 384:
            return framing.stretched((side, side)), (side, side), crop
        crop = crop or (side, side)
        side = int(side / _positive(config, "crop_pct", DEFAULT_CROP_FRACTION))
    longest = size.get("longest_edge")
    scaling = framing.by_shorter_side(_side(side), longest and _side(longest))
    return framing.rounded_down(scaling, 16) if kind.startswith("yolos") else scaling, None, crop
