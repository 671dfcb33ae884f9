"""The steps of `quantize_language_model`."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import threadpoolctl

from ..._errors import InvalidArgumentError, InvalidModelError, UnsupportedError
from ..._quantizer.report import Progress, tracked
from ..._quantizer.rounding import Floats
from ..._replacing import check_replaceable, private_folder, replacing
from .. import conversion, divergence, locating
from ..model import LanguageModel
from ..passages import Passage, Texts, evenly
from . import recipes
from .calibration import gather
from .fitting import fit
from .network import Network, spans_of
from .report import LanguageQuantizationReport
from .sensitivity import sensitivities
from .source import Source
from .target import Target

_SENSITIVITY_PASSAGES = 4


def check_files(
    model: str | os.PathLike[str], output: Path, calibration: Texts | None
) -> tuple[Path, str]:
    """Finds the model, as `locating.find` does, and refuses an output that is one of the inputs."""
    check_replaceable(output)
    if output.suffix in (".onnx", ".safetensors"):
        raise InvalidArgumentError(f"the output is a GGUF file, so {output} should end in .gguf")
    path, name = locating.find(model)
    if locating.is_safetensors(path.name):
        inputs = [path, *(file.path for file in conversion.sources_of(path.parent))]
    elif locating.is_gguf(path):
        inputs = locating.gguf_parts(path)
    else:
        raise UnsupportedError(
            f"{model} is neither safetensors nor GGUF; `quantize_model` takes an ONNX file"
        )
    inputs += [Path(calibration)] if isinstance(calibration, str | os.PathLike) else []
    if output.exists() and any(each.exists() and each.samefile(output) for each in inputs):
        raise InvalidArgumentError(f"{output} is an input too; choose another output")
    return path, name


def quantize(
    model: Path,
    name: str,
    output: Path,
    text: str | None,
    form: str | int,
    samples: int,
    threads: int,
    progress: Progress,
) -> LanguageQuantizationReport:
    """`form` is a type of file, or the most bytes."""
    with (
        replacing(output) as partial,
        private_folder(partial.parent) as scratch,
        threadpoolctl.threadpool_limits(threads, "blas"),
        np.errstate(all="ignore"),  # The streams are checked instead.
    ):
        if locating.is_safetensors(model.name):
            model = conversion.float_gguf(model.parent, name, scratch, progress)
        source = Source(model)
        network = Network(source)
        spare = 0 if isinstance(form, str) else _spare_bytes(source, form, partial)
        passages = gather(network, text, samples, scratch, threads, progress)
        if isinstance(form, str):
            types, label = recipes.standard(source, form), form
        else:
            some = evenly(passages.fitting, _SENSITIVITY_PASSAGES)
            types = recipes.best_mix(source, sensitivities(network, some, scratch, progress), spare)
            label = recipes.label_of(source, types)
        target = Target(partial, source, types, label)
        last = fit(network, target, passages.fitting, passages.held_out, progress)
        quality = _measure(network, last, partial, passages.held_out, threads, progress)
        for file in source.files:
            file.check_unchanged()
        return LanguageQuantizationReport(
            form if isinstance(form, str) else "mix",
            types,
            sum(file.stamp.size for file in source.files),
            target.size,
            passages.text_tokens,
            passages.written_tokens,
            quality,
        )


def _spare_bytes(source: Source, size: int, trial: Path) -> int:
    least = Target(trial, source, recipes.smallest(source), "Q4_0").size
    if size < least:
        raise InvalidArgumentError(
            f"{size:,} bytes are too few: this model's smallest file has {least:,} "
            f"({math.ceil(least / 1e5) / 10} MB)"
        )
    return size - least


def _measure(
    network: Network,
    last: Floats,
    written: Path,
    passages: Sequence[Passage],
    threads: int,
    progress: Progress,
) -> divergence.LanguageQuality:
    """The engine runs the file itself, so a file that it could not run is never kept."""
    expected = (
        network.logits(last[span][piece])
        for span in tracked(spans_of(passages), progress, "Measuring", len(passages))
        for piece in divergence.pieces(span.stop - span.start)
    )
    actual = divergence.predictions(LanguageModel(written, threads=threads), passages)
    quality = divergence.measure(passages, expected, actual)
    if not math.isfinite(quality.kl_divergence):
        raise InvalidModelError("the quantized model gives an infinity or NaN")
    return quality
