"""Finding out how a model's images are prepared. It is never guessed: with the wrong range of
pixels a model still gives answers, and a quantized one still measures well, but both are wrong."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..._errors import InvalidArgumentError
from ..._files import is_tflite, naming
from .. import hub
from . import configs
from .options import ImageOptions
from .recipe import PRESETS, PRESETS_TEXT, Recipe

_LARGEST_UNTRAINED = 1 << 16


class Chooser:
    """Gives the recipe for each input that images feed."""

    def __init__(
        self,
        args: argparse.Namespace,
        models: Sequence[hub.ModelArgument],
        *,
        values_matter: bool = True,
    ) -> None:
        self.options = ImageOptions.from_args(args)
        self._args, self._models, self._values_matter = args, models, values_matter

    def recipe(self, name: str, channels: int, own: Recipe | None, *, is_real: bool) -> Recipe:
        options = self.options
        recipe = self._stated()
        if recipe is None:
            # Of one channel, a mean or a deviation alone is a whole statement.
            is_given = (any if channels == 1 else all)((options.mean, options.std))
            if is_given or not is_real:
                recipe = Recipe("the flags" if is_real else "the input's type")
            elif own:
                recipe = own
            elif not self._values_matter:
                recipe = Recipe("any range, for timing")
            elif self._models and all(map(_has_no_weights, self._models)):
                recipe = Recipe("a model without weights")
            else:
                raise InvalidArgumentError(
                    f'say how images are prepared for input "{name}", since the model comes with '
                    "no preprocessor_config.json or timm config.json: give --preprocess with "
                    f"{PRESETS_TEXT}, or give --mean and --std"
                )
        if options.bgr and not recipe.bgr:
            recipe = replace(recipe, bgr=True, mean=recipe.mean[::-1], std=recipe.std[::-1])
        if options.mean or options.std:
            to_flags = recipe.divisor / 255  # The flags are for pixels from 0 to 1.
            mean = options.mean or tuple(value * to_flags for value in recipe.mean)
            std = options.std or tuple(value * to_flags for value in recipe.std)
            recipe = replace(recipe, mean=mean, std=std, divisor=255.0)
        return replace(recipe, interpolation=options.interpolation or recipe.interpolation)

    def _stated(self) -> Recipe | None:
        if name := self.options.preprocess:
            return PRESETS.get(name) or configs.read(Path(name))
        if self.options.mean and self.options.std:
            return None
        found = (configs.find(model, self._args.cleanup) for model in self._models)
        return next(filter(None, found), None)


def _has_no_weights(model: hub.ModelArgument) -> bool:
    """A graph that only pools, resizes or rearranges its input was trained on no range."""
    if not isinstance(model, Path) or model.stat().st_size > _LARGEST_UNTRAINED or is_tflite(model):
        return False
    import onnx
    from google.protobuf.message import DecodeError

    try:
        with naming(model):
            parsed = onnx.load_from_string(model.read_bytes())
    except DecodeError:
        return False
    plain = onnx.AttributeProto.INT, onnx.AttributeProto.INTS, onnx.AttributeProto.STRING
    return not (parsed.graph.initializer or parsed.functions) and all(
        node.op_type != "Constant" and all(each.type in plain for each in node.attribute)
        for node in parsed.graph.node
    )
