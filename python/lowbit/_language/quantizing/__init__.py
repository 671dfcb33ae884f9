"""Quantizing language models to GGUF. This file and `report` load without the `gguf` package."""

import os
from pathlib import Path

from ... import _arguments
from ..._cpu import cpu_info
from ..._errors import InvalidArgumentError
from ..._quantizer.report import Progress, no_progress
from ..._session import _whole_number
from .. import extras
from ..passages import Texts, passage_count, text_of
from .report import LanguageQuantizationReport

TYPES = ("Q4_0", "Q4_K_M", "Q8_0")
DEFAULT_TYPE = "Q4_K_M"
DEFAULT_SAMPLES = 32


def quantize_language_model(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    calibration: Texts | None = None,
    *,
    type: str | None = None,
    max_bytes: int | None = None,
    samples: int = DEFAULT_SAMPLES,
    threads: int = 0,
    progress: Progress | None = None,
) -> LanguageQuantizationReport:
    """Writes a GGUF file that llama.cpp also runs, whole or not at all.

    `source` is a folder of safetensors, a GGUF file in F16, BF16 or F32, or hf://OWNER/REPO[/PATH].
    `calibration` is a text file's path, or a list of texts. Of the `samples` passages of 512
    tokens, two in three are taken from all over it, if it has so many. The model writes the rest.

    `type` is "Q4_0", "Q4_K_M" (the default) or "Q8_0". In its place, `max_bytes` asks for the most
    accurate mix of types in a file of at most that size.

    `threads` and `progress` are as for `quantize_model`.
    """
    extras.require("quantizing a language model", "gguf", "threadpoolctl")
    from .pipeline import check_files, quantize

    if type is not None and max_bytes is not None:
        raise InvalidArgumentError("give type or max_bytes, not both")
    form: str | int = TYPES[_arguments.choice(type or DEFAULT_TYPE, TYPES, "type")]
    if max_bytes is not None:
        form = _whole_number("max_bytes", max_bytes, bits=63)
    count = passage_count(samples)
    threads = _whole_number("the thread count", threads or 0, bits=31) or cpu_info().default_threads
    text = None if calibration is None else text_of(calibration)
    output = Path(target)
    model, name = check_files(source, output, calibration)
    return quantize(model, name, output, text, form, count, threads, progress or no_progress)
