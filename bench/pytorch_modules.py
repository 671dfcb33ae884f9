"""Times lowbit.torch beside PyTorch's own quantize_dynamic and Inductor, on one thread and two.

BERT-base and ResNet-50 are pretrained, and read real text and a photograph. The LSTM has PyTorch's
initial weights. Inductor runs with frozen weights, its fastest setting. A first call is timed from
`torch.compile` on, in a new process, with default settings, two threads and an empty cache. The
exit status is 1 if a target is missed.
"""

import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import report
from isolation import isolated
from lowbit._timing import race
from parts import Arguments, Measurement, Measurements, Part, matching, speedup

BERT = "google-bert/bert-base-uncased"
STEPS = 128
THREADS = {"1": 1, "2": 2}
LEAST_DYNAMIC, LEAST_COMPILED, LEAST_SOONER = 1.3, 1.2, 5
LEAST_COMPILED_SQNR = 80

Model = tuple[Any, Any]


def bert() -> Model:
    import torch
    from transformers import AutoModel

    from model_suite import texts

    tokens = torch.from_numpy(texts.tokens(BERT, STEPS))
    assert tokens.shape == (1, STEPS)
    return AutoModel.from_pretrained(BERT).eval(), tokens


def resnet50() -> Model:
    import timm
    import torch

    from model_suite import photographs

    model = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    image = photographs.cat_batch(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    return model, torch.from_numpy(image)


def lstm(batch: int) -> Model:
    import torch

    torch.manual_seed(0)
    # PyTorch quantizes only the children of a model.
    model = torch.nn.Sequential(torch.nn.LSTM(512, 512, num_layers=2))
    return model.eval(), torch.randn(STEPS, batch, 512)


def sqnr(model: Any, reference: Any, x: Any) -> float:
    """Of the first output; for a classifier, that is the first image's scores."""
    result, expected = model(x)[0].double(), reference(x)[0].double()
    return float(20 * (expected.norm() / (result - expected).norm()).log10())


def compare(ours: Any, theirs: Any, model: Any, x: Any, rounds: int) -> Measurement:
    import torch

    contestants, times = {"ours": ours, "theirs": theirs}, {}
    with torch.no_grad():
        for label, threads in THREADS.items():
            torch.set_num_threads(threads)
            sqnrs = {name: sqnr(each, model, x) for name, each in contestants.items()}
            calls = {name: partial(each, x) for name, each in contestants.items()}
            timings = race(calls, rounds=rounds, turn_seconds=0.1, warmed=True)
            times[label] = {name: list(timing.rounds) for name, timing in timings.items()}
    return {"times": times, "sqnr": sqnrs}


def measure_dynamic(load: Callable[[], Model], rounds: int) -> Measurement:
    import torch

    import lowbit.torch

    model, x = load()
    warnings.simplefilter("ignore")  # PyTorch's is deprecated.
    theirs = torch.ao.quantization.quantize_dynamic(model)
    return compare(lowbit.torch.quantize_dynamic(model), theirs, model, x, rounds)


def first_call(load: Callable[[], Model], backend: str) -> float:
    import torch

    torch.set_num_threads(2)
    model, x = load()
    start = time.perf_counter()
    if backend == "lowbit":
        import lowbit.torch  # noqa: F401
    with torch.no_grad():
        torch.compile(model, backend=backend)(x)
    return time.perf_counter() - start


def measure_compiled(load: Callable[[], Model], rounds: int) -> Measurement:
    with tempfile.TemporaryDirectory() as cache:
        # Inductor keeps its precompiled headers in the temporary folder, wherever its cache is.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TMPDIR"] = tempfile.tempdir = cache
        backends = {"ours": "lowbit", "theirs": "inductor"}
        first = {name: isolated(partial(first_call, load, each)) for name, each in backends.items()}

        import torch
        import torch._inductor.config

        import lowbit.torch

        model, x = load()
        torch._inductor.config.freezing = True
        ours = torch.compile(model, backend=lowbit.torch.backend)
        return compare(ours, torch.compile(model), model, x, rounds) | {"first_call": first}


CASES = {
    "quantize_dynamic: BERT-base, 128 tokens": partial(measure_dynamic, bert),
    "quantize_dynamic: LSTM, 2 x 512, batch 1": partial(measure_dynamic, partial(lstm, 1)),
    "quantize_dynamic: LSTM, 2 x 512, batch 16": partial(measure_dynamic, partial(lstm, 16)),
    "torch.compile: ResNet-50": partial(measure_compiled, resnet50),
    "torch.compile: BERT-base, 128 tokens": partial(measure_compiled, bert),
}


def measure(name: str, args: Arguments) -> Measurement:
    return CASES[name](args.rounds)


def least_speedup(case: Measurement) -> float:
    return LEAST_COMPILED if "first_call" in case else LEAST_DYNAMIC


def sooner(case: Measurement) -> float:
    return case["first_call"]["theirs"] / case["first_call"]["ours"]


def misses(_name: str, case: Measurement) -> Iterator[str]:
    for threads, times in case["times"].items():
        if (ratio := speedup(**times)) < least_speedup(case):
            yield f"it is {ratio:.2f}x as fast as PyTorch with a thread count of {threads}"
    least_sqnr = LEAST_COMPILED_SQNR if "first_call" in case else case["sqnr"]["theirs"]
    if not case["sqnr"]["ours"] > least_sqnr:
        yield f"its SQNR is {case['sqnr']['ours']:.1f} dB, but should be above {least_sqnr:.1f}"
    if "first_call" in case and sooner(case) < LEAST_SOONER:
        yield f"its first call ends only {sooner(case):.1f} times sooner"


def render(cases: Measurements) -> str:
    def row(name: str, case: Measurement) -> list[str]:
        cells = [name.partition(": ")[2]]
        for times in case["times"].values():
            milliseconds = statistics.median(times["ours"]) * 1e3
            cells += [f"{milliseconds:.1f}", report.ratio(speedup(**times), least_speedup(case))]
        if "first_call" not in case:
            return [*cells, *(f"{each:.1f}" for each in case["sqnr"].values())]
        return [
            *cells,
            f"{case['first_call']['ours']:.1f}",
            report.ratio(sooner(case), LEAST_SOONER),
        ]

    def table(way: str, peer: str, *more: str) -> str:
        rows = [row(name, case) for name, case in cases.items() if name.startswith(way)]
        speeds = ["One thread, ms", f"Over {peer}", "Two threads, ms", f"Over {peer}"]
        return report.table([f"`{way}`", *speeds, *more], rows) if rows else ""

    return report.paragraphs(
        table("quantize_dynamic", "PyTorch's", "SQNR, dB", "PyTorch's SQNR"),
        table("torch.compile", "Inductor", "First call, s", "Sooner"),
    )


PART = Part(
    __doc__,
    lambda args: matching(CASES, args),
    measure,
    render,
    misses,
    rounds=5,
    packages=lambda _: ["torch"],
)

if __name__ == "__main__":
    PART.main()
