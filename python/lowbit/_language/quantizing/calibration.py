"""The passages on which a model is quantized: the user's, and for the rest the model's own."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from ..._errors import Error
from ..._quantizer.report import Progress
from ..locating import Located
from ..model import LanguageModel
from ..passages import LENGTH, Passage, evenly
from ..sampling import Sampler
from ..text import Text
from ..tokenizer import Decoder
from . import recipes
from .network import Network
from .source import Source
from .target import Target

# A user's text is often on one subject, and the model's own is on many.
_WRITTEN_EVERY = 3
_MOST_HELD_OUT = 4
_HELD_OUT_EVERY = 8
_CHAT_EVERY = 4
_QUESTION_TOKENS = 48
_WRITTEN_TOGETHER = 12


@dataclass(frozen=True)
class Calibration:
    fitting: list[Passage]
    held_out: list[Passage]
    text_tokens: int
    """The tokens of both that come from the user's text."""
    written_tokens: int


def gather(
    network: Network, text: str | None, count: int, scratch: Path, threads: int, progress: Progress
) -> Calibration:
    """`count` passages to fit, and a few more to measure on."""
    words = Text(Located(network.source.path))
    start, length = words.start, min(LENGTH, network.longest_passage)
    spare = min(-(-count // _HELD_OUT_EVERY), _MOST_HELD_OUT)
    most_given = count - count // _WRITTEN_EVERY + spare
    given = [] if text is None else words.passages(text, most_given, length)
    written = []
    if missing := count + spare - len(given):
        draft = _write_draft(network.source, scratch / "draft.gguf")
        written = _write_text(
            LanguageModel(draft, threads=threads), start, missing, length, progress
        )
        draft.unlink()
    # The user's text is the better measure, unless there is too little of it to spare any.
    candidates = given if len(given) >= 2 * spare else written
    held_out = evenly(candidates[len(candidates) // (2 * spare) :], spare)
    fitting = [each for each in given + written if not any(each is other for other in held_out)]
    return Calibration(
        _with_chats(fitting, words, length), held_out, sum(map(len, given)), sum(map(len, written))
    )


def _write_draft(source: Source, path: Path) -> Path:
    """A plainly rounded file, which writes faster than the float one, in a third of the memory."""
    types = recipes.standard(source, "Q8_0")
    types |= {name: "Q4_0" for name in types if name.startswith("blk.") and types[name] == "Q8_0"}
    target = Target(path, source, types, "Q4_0")
    for name, kind in target.types.items():
        for place, rows in source.chunks(name):
            data = gguf.quantize(rows, gguf.GGMLQuantizationType[kind])
            target.put_bytes(name, data.tobytes(), place.start * data[0].nbytes)
    return path


def _write_text(
    model: LanguageModel, start: Passage, count: int, length: int, progress: Progress
) -> list[Passage]:
    """Each passage goes on from a random token, so that they have many subjects."""
    firsts = np.random.default_rng(0).integers(model.vocabulary_size, size=count).tolist()
    passages = [[*start, first] for first in firsts]
    for done in range(0, count, _WRITTEN_TOGETHER):
        batch = passages[done : done + _WRITTEN_TOGETHER]
        contexts = [model.context() for _ in batch]
        samplers = [Sampler(temperature=1, seed=done + index) for index in range(len(batch))]
        while len(batch[0]) < length:
            progress("Writing text", done * length + sum(map(len, batch)), count * length)
            logits = model.feed(contexts, [each[len(contexts[0]) :] for each in batch])
            for passage, sampler, row in zip(batch, samplers, logits, strict=True):
                passage.append(sampler.sample(row, passage))
    return passages


def _with_chats(passages: Sequence[Passage], words: Text, length: int) -> list[Passage]:
    """Some passages become a question and its answer, so that the marks of a chat are seen too."""
    results = list(passages)
    with contextlib.suppress(Error):  # The model may have no template that works.
        for index in range(_CHAT_EVERY - 1, len(results), _CHAT_EVERY):
            decoder = Decoder(words.vocabulary, starts_text=True)
            question = "".join(map(decoder.add, passages[index][:_QUESTION_TOKENS]))
            prompt = words.template.encode([{"role": "user", "content": question}], {})
            if len(prompt) <= length // 2:
                results[index] = (prompt + passages[index][_QUESTION_TOKENS:])[:length]
    return results
