"""Loads models of about 1 GB through the cache of packed weights. Linux only.

Each time is the median over fresh processes, which have imported Python's modules. The files are in
the system's cache. A language model's time includes its tokenizer. Memory is how much the
proportional set sizes of four processes grow in all, once each has loaded the model and run it.
The first run makes the models in --folder.

The exit status is 1 if a later load takes 0.2 s, if four processes hold more than 1.25 times the
cache's file, or if an output differs from that without a cache.
"""

import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import lowbit
import lowbit._language.locating
import lowbit._language.merging
import lowbit._language.text
import report
from isolation import TIMEOUT_SECONDS, isolated
from parts import Arguments, Measurement, Measurements, Part, matching

ONNX, GGUF = "xlm-roberta-base.f32.onnx", "smollm2-1.7b.Q4_0.gguf"
TOKENS = np.arange(5, 21)[None]
MOST_SECONDS = 0.2
MOST_COPIES = 1.25
PROCESSES = 4


def export_encoder(target: Path) -> None:
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained("FacebookAI/xlm-roberta-base").eval()
    example = (torch.from_numpy(TOKENS),)
    torch.onnx.export(model, example, target, input_names=["tokens"], external_data=False)


def model_file(name: str, folder: Path) -> Path:
    if (folder / name).exists():
        return folder / name
    from language_race import files

    if name == GGUF:
        return files.Case(folder, "1.7b", "Q4_0").model()
    return files.made(folder / name, lambda target: isolated(partial(export_encoder, target)))


def load(path: Path, threads: int, cache: str | None) -> Callable[[], np.ndarray]:
    """Returns a function that runs the model."""
    if path.suffix == ".gguf":
        model = lowbit.LanguageModel(path, threads=threads, weight_cache=cache)
        return lambda: model.context().feed(TOKENS[0].tolist())
    session = lowbit.InferenceSession(path, threads=threads, weight_cache=cache)
    return lambda: session.run(None, {"tokens": TOKENS})[0]


def timed(path: Path, threads: int, cache: str | None) -> tuple[float, bytes]:
    start = time.perf_counter()
    run = load(path, threads, cache)
    return time.perf_counter() - start, run().tobytes()


def proportional_bytes() -> int:
    text = Path("/proc/self/smaps_rollup").read_text()
    return 1024 * int(re.search(r"Pss:\s*(\d+)", text)[1])


def held_together(path: Path, cache: str | None) -> int:
    context = multiprocessing.get_context("fork")
    all_there = context.Barrier(PROCESSES, timeout=TIMEOUT_SECONDS)
    growths = context.Queue()

    def hold() -> None:
        all_there.wait()
        before = proportional_bytes()
        run = load(path, 1, cache)
        run()
        all_there.wait()
        growths.put(proportional_bytes() - before)
        all_there.wait()

    processes = [context.Process(target=hold) for _ in range(PROCESSES)]
    for process in processes:
        process.start()
    total = sum(growths.get(timeout=TIMEOUT_SECONDS) for _ in processes)
    for process in processes:
        process.join()
    return total


def measure(name: str, args: Arguments) -> Measurement:
    path = model_file(name, args.folder)
    outputs = set()

    def seconds(threads: int, cache: str | None, rounds: int = args.rounds) -> float:
        trials = [isolated(partial(timed, path, threads, cache)) for _ in range(rounds)]
        outputs.update(output for _, output in trials)
        return statistics.median(taken for taken, _ in trials)

    with tempfile.TemporaryDirectory(dir=args.folder) as cache:
        return {
            "plain": seconds(2, None),
            "first": seconds(2, cache, rounds=1),
            "later": [seconds(threads, cache) for threads in (1, 2)],
            "file": sum(file.stat().st_size for file in Path(cache).iterdir()),
            "held": [held_together(path, each) for each in (cache, None)],
            "is_same": len(outputs) == 1,
        }


def misses(_name: str, case: Measurement) -> Iterator[str]:
    if max(case["later"]) >= MOST_SECONDS:
        yield f"a later load takes {max(case['later']):.2f} s"
    if (copies := case["held"][0] / case["file"]) > MOST_COPIES:
        yield f"{PROCESSES} processes hold {copies:.2f} times the file"
    if not case["is_same"]:
        yield "the outputs differ"


def render(cases: Measurements) -> str:
    headings = [
        "Model",
        "No cache, s",
        "First load, s",
        "Later, 1 / 2 threads, s",
        "Cache's file, MB",
        "Four processes with / without, MB",
    ]
    rows = (
        [
            f"`{name}`",
            f"{case['plain']:.2f}",
            f"{case['first']:.2f}",
            " / ".join(report.bold_if(x >= MOST_SECONDS, f"{x:.2f}") for x in case["later"]),
            f"{case['file'] / 1e6:.0f}",
            " / ".join(f"{size / 1e6:.0f}" for size in case["held"]),
        ]
        for name, case in cases.items()
    )
    return report.table(headings, rows)


PART = Part(
    __doc__, partial(matching, [ONNX, GGUF]), measure, render, misses, 3, packages=lambda _: []
)

if __name__ == "__main__":
    PART.main()
