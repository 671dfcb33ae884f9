"""Compares `lowbit quantize` with llama.cpp's quantizer, with and without its importance matrix, on
SmolLM2 Instruct. Linux only.

Both calibrate on the same text: by default, the language reference that comes with Python. Every
file then runs in llama.cpp, on other text: by default, an essay and Python's licence. A figure is
the mean KL divergence from the f16 file. With an importance matrix, llama.cpp's Q4_0 is a little
larger, since a few matrices get Q4_1. The time and memory are those of the whole command, and
the time is added up over its threads.

The exit status is 1 if a figure misses its target.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import report
from isolation import MeasurementError
from parts import Arguments, Measurement, Measurements, Part, matching

CASES = [f"{size}.{form}" for size in ("135m", "360m") for form in ("Q4_0", "Q4_K_M")]
CONTESTANTS = {
    "plain": "llama.cpp",
    "importance": "with its importance matrix",
    "lowbit": "lowbit",
}
MOST_RATIO, MOST_SECONDS, MOST_BYTES = 0.7, 20 * 60, 3e9
_MEASURED_PASSAGES = 4


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--calibration", type=Path, metavar="FILE")
    add("--text", type=Path, metavar="FILE", help="what the files are measured on")
    add("--samples", type=int, default=32, help="the passages of the calibration")
    add("--threads", type=int, default=1)


def measure(name: str, args: Arguments) -> Measurement:
    from language_race import files, texts, with_llama
    from lowbit._language import divergence, passages
    from lowbit._language.locating import Located
    from lowbit._language.text import Text

    case = files.Case(args.folder, *name.rsplit(".", 1))
    floats = case.floats()
    words = Text(Located(floats))
    licence = Path(sysconfig.get_path("stdlib"), "LICENSE.txt")
    calibration = passages.text_of(args.calibration or topics.values())
    other = passages.text_of(args.text or [texts.ESSAY, licence.read_text(encoding="utf-8")])
    measured = words.passages(other, _MEASURED_PASSAGES)

    def predictions(path: Path) -> Iterator[np.ndarray]:
        context = with_llama.Context(with_llama.Model(path), args.threads, flash_attention=False)
        for passage in measured:
            context.rewind(0)
            for piece in divergence.pieces(len(passage)):
                yield context.feed(passage[piece], every=True).copy()

    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        paths = {key: Path(scratch, f"{key}.gguf") for key in CONTESTANTS} | {"plain": case.model()}
        (text := Path(scratch, "text.txt")).write_text(calibration, encoding="utf-8")
        options = ["--type", case.form, "--samples", args.samples, "--threads", args.threads]
        results = _run("quantize", floats, "-o", paths["lowbit"], "--calibration", text, *options)
        importance = _importance(floats, words.passages(calibration, args.samples))
        with_llama.quantize(floats, paths["importance"], case.form, importance)
        exact = list(predictions(floats))
        for key, path in paths.items():
            quality = divergence.measure(measured, exact, predictions(path))
            results[key] = {"divergence": quality.kl_divergence, "bytes": path.stat().st_size}
    return results


def _run(*arguments: object) -> Measurement:
    command = [sys.executable, "-m", "lowbit", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        raise MeasurementError("lowbit quantize failed")
    return {"seconds": usage.ru_utime + usage.ru_stime, "memory": usage.ru_maxrss * 1024}


def _importance(floats: Path, passages: list[list[int]]) -> dict[str, np.ndarray]:
    """What llama-imatrix collects: the mean square of each input of the layers' matrices."""
    from lowbit._language.quantizing.network import Network, spans_of
    from lowbit._language.quantizing.source import Source

    network = Network(Source(floats))
    x, results = network.embed(passages), {}
    for branch in network.branches():
        normed = branch.normed(x)
        mixed = np.vstack([branch.mix(branch.read(normed[span])) for span in spans_of(passages)])
        results |= dict.fromkeys(branch.readers, np.square(normed).mean(axis=0))
        results[branch.writer] = np.square(mixed).mean(axis=0)
        x += branch.added(mixed @ branch.tensors[branch.writer].T)
    return results


def ratio(result: Measurement) -> float:
    return result["lowbit"]["divergence"] / result["importance"]["divergence"]


def misses(name: str, result: Measurement) -> Iterator[str]:
    if ratio(result) > MOST_RATIO:
        yield f"the divergence is {ratio(result):.2f}x llama.cpp's, and its target is {MOST_RATIO}x"
    if result["lowbit"]["bytes"] > result["importance"]["bytes"]:
        yield "the file is larger than llama.cpp's"
    if result["seconds"] > MOST_SECONDS or result["memory"] > MOST_BYTES:
        yield f"it took over {MOST_SECONDS} s or {MOST_BYTES / 1e9:g} GB"


def render(measurements: Measurements) -> str:
    def cell(figures: Measurement) -> str:
        return f"{figures['divergence']:.3f} at {figures['bytes'] / 1e6:.1f} MB"

    rows = [
        [
            f"`{name}`",
            *(cell(result[key]) for key in CONTESTANTS),
            f"{ratio(result):.2f}x",
            f"{result['seconds']:.0f} s, {result['memory'] / 1e9:.2f} GB",
        ]
        for name, result in measurements.items()
    ]
    return report.table(["KL divergence", *CONTESTANTS.values(), "Ratio", "CPU time, memory"], rows)


PART = Part(
    __doc__,
    lambda args: matching(CASES, args),
    measure,
    render,
    misses,
    1,
    lambda _: ["llama_cpp_python"],
    add_options,
    timeout=3 * MOST_SECONDS,
)

if __name__ == "__main__":
    PART.main()
