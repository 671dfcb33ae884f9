"""Races lowbit against LiteRT with XNNPACK, on each .tflite file under --folder.

Both read the same file, and get the same random inputs on one thread. prepare_models.py writes
such files for its own models. The exit status is 1 if lowbit is the slower on any, or if the two
disagree on a float model. A quantized one is not judged so: one step of rounding may grow from
layer to layer.
"""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import lowbit
import report
from lowbit._random_feeds import random_feeds
from lowbit._timing import cosine, race
from parts import Arguments, Measurement, Measurements, Part, matching, speedup

LEAST_COSINE = 0.9999


def files(args: Arguments) -> dict[str, Path]:
    found = sorted(args.folder.rglob("*.tflite"))
    return {str(path.relative_to(args.folder).with_suffix("")): path for path in found}


def litert_run(path: Path, feeds: list[np.ndarray]) -> Callable[[], list[np.ndarray]]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(
        str(path), num_threads=1, experimental_default_delegate_latest_features=True
    )
    interpreter.allocate_tensors()
    inputs = [details["index"] for details in interpreter.get_input_details()]
    outputs = [details["index"] for details in interpreter.get_output_details()]

    def run() -> list[np.ndarray]:
        for index, array in zip(inputs, feeds, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def measure(name: str, args: Arguments) -> Measurement:
    from ai_edge_litert.interpreter import Interpreter

    path = files(args)[name]
    session = lowbit.InferenceSession(path, threads=1)
    # The file has a size for each free axis too.
    sizes = [details["shape"].tolist() for details in Interpreter(str(path)).get_input_details()]
    shapes = {value.name: shape for value, shape in zip(session.get_inputs(), sizes, strict=True)}
    feeds = random_feeds(session.get_inputs(), shapes)
    runs = {
        "lowbit": lambda: session.run(None, feeds),
        "litert": litert_run(path, list(feeds.values())),
    }
    least_cosine = min(map(cosine, runs["lowbit"](), runs["litert"]()))
    timings = race(runs, rounds=args.rounds, threaded=False)
    is_int8 = any(node.precision == "int8" and node.operations for node in session.describe(shapes))
    rounds = {runtime: list(timing.rounds) for runtime, timing in timings.items()}
    return {**rounds, "cosine": least_cosine, "precision": "int8" if is_int8 else "f32"}


def gain(case: Measurement) -> float:
    return speedup(case["lowbit"], case["litert"])


def misses(_name: str, case: Measurement) -> Iterator[str]:
    if case["precision"] == "f32" and not case["cosine"] >= LEAST_COSINE:
        yield f"an output has a cosine of {case['cosine']:.6f} with LiteRT's"
    if gain(case) < 1:
        yield f"lowbit runs at {gain(case):.2f}x the speed of LiteRT"


def render(measured: Measurements) -> str:
    rows = []
    for precision in ("int8", "f32"):
        cases = {name: case for name, case in measured.items() if case["precision"] == precision}
        for name, case in cases.items():
            times = (f"{statistics.median(case[key]) * 1e3:.3f}" for key in ("lowbit", "litert"))
            rows.append(
                [name, precision, *times, report.ratio(gain(case)), f"{case['cosine']:.4f}"]
            )
        if cases:
            mean = statistics.geometric_mean(map(gain, cases.values()))
            rows.append(["geometric mean", precision, "", "", report.ratio(mean), ""])
    return report.table(
        ["File", "Precision", "lowbit, ms", "LiteRT, ms", "Speed-up", "Cosine"], rows
    )


PART = Part(
    __doc__,
    lambda args: matching(files(args), args),
    measure,
    render,
    misses,
    rounds=9,
    packages=lambda _: ["ai-edge-litert"],
)

if __name__ == "__main__":
    PART.main()
