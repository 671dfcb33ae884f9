"""`lowbit.compare_language_models`."""

import contextlib
import os

from .._errors import Error, InvalidArgumentError
from .._quantizer.report import Progress, no_progress, tracked
from .divergence import LanguageQuality, measure, predictions
from .model import LanguageModel
from .passages import LENGTH, Texts, cut, passage_count, text_of

DEFAULT_SAMPLES = 16


def compare_language_models(
    reference: str | os.PathLike[str],
    quantized: str | os.PathLike[str],
    text: Texts,
    *,
    samples: int = DEFAULT_SAMPLES,
    threads: int = 0,
    progress: Progress | None = None,
) -> LanguageQuality:
    """Measures a model's predictions against those of `reference`. Both are anything that
    `LanguageModel` loads, but safetensors keep their float weights.

    `text` is a text file's path, or a list of texts. At most `samples` passages of 512 tokens are
    taken from all over it. `threads` and `progress` are as for `quantize_model`.
    """
    count, content, progress = passage_count(samples), text_of(text), progress or no_progress
    first, second = (_load(each, threads, progress) for each in (reference, quantized))
    length = min(LENGTH, first.context_length, second.context_length)

    def tokenize(part: str) -> list[int]:
        tokens = others = first.tokenize(part, begin=False)
        with contextlib.suppress(Error):  # A quantized ONNX file may have no tokenizer beside it.
            others = second.tokenize(part, begin=False)
        if tokens != others or first.vocabulary_size != second.vocabulary_size:
            raise InvalidArgumentError(
                f"{reference} and {quantized} have different tokens, so they cannot be compared"
            )
        return tokens

    passages = cut(content, tokenize, first.tokenize(""), count, length)
    if not passages:
        raise InvalidArgumentError("the text has only one token, so there is nothing to predict")
    shown = tracked(passages, progress, "Comparing", len(passages))
    return measure(shown, predictions(first, passages), predictions(second, passages))


def _load(model: str | os.PathLike[str], threads: int, progress: Progress) -> LanguageModel:
    from . import conversion, locating

    path, name = locating.find(model)
    if not locating.is_safetensors(path.name):
        return LanguageModel(path, threads=threads)
    with conversion.cache_scratch() as scratch:
        loaded = LanguageModel(
            conversion.float_gguf(path.parent, name, scratch, progress), threads=threads
        )
        loaded.tokenize("")  # The tokenizer is read while the file is there.
    return loaded
