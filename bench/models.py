"""Times the models of prepare_models.py on a photograph, beside the peers, at batch 1.

A ratio is the median over the rounds of the peer's time divided by lowbit's: above 1, lowbit is the
faster. A cosine compares an output with ONNX Runtime's when its optimisations are off. The exit
status is 1 if lowbit's falls short of 0.995 for an int8 model or 0.99999 for a float one.

On x86, ONNX Runtime runs part of a "qdq" model (s8 activations) in float. Its integer kernels are
what the "qdq-u8" and "qoperator" rows measure.
"""

import argparse
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

import environment
import lowbit
import report
from lowbit import _onnxruntime
from lowbit._cli.images import ImageOptions, read_images
from lowbit._timing import Timing, cosine, race

Run = Callable[[], np.ndarray]
Feeds = dict[str, np.ndarray]


def lowbit_run(path: Path, threads: int, feeds: Feeds) -> Run:
    session = lowbit.InferenceSession(path, threads=threads)
    return lambda: session.run(None, feeds)[0]


def onnxruntime_run(path: Path, threads: int, feeds: Feeds) -> Run:
    session = _onnxruntime.session(path, threads)
    return lambda: session.run(None, feeds)[0]


def openvino_run(path: Path, threads: int, feeds: Feeds) -> Run | None:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # Not bf16, where the CPU has it.
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
        "ENABLE_CPU_PINNING": False,  # It would pin the thread that the others run on too.
    }
    try:
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    except RuntimeError:
        return None  # It lacks some of ONNX Runtime's own operators.
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)[0]


PEERS = {"onnxruntime": onnxruntime_run, "openvino": openvino_run}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="TEXT", help="only models with one of these in their name")
    add("--folder", type=Path, default=Path(__file__).parent / "models")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--rounds", type=int, default=11)
    environment.add_avx2_option(parser)
    args = parser.parse_args()
    args.paths = [
        path
        for path in sorted(args.folder.glob("*.onnx"))
        if any(pattern in path.name for pattern in args.patterns or [""])
    ]
    if not args.paths:
        parser.error(f"no such model is in {args.folder}; bench/prepare_models.py writes them")
    return args


def print_rows(
    name: str,
    timings: dict[tuple[str, int], Timing],
    cosines: dict[tuple[str, int], float],
    args: argparse.Namespace,
) -> None:
    for threads in args.threads:
        ours = timings["lowbit", threads]
        gain = ours.speedup_over(timings["lowbit", args.threads[0]])
        cells = [name, str(threads), f"{ours.seconds * 1e3:.2f}", f"{gain:.2f}x"]
        cells.append(f"{cosines['lowbit', threads]:.6f}")
        for peer in args.peers:
            if theirs := timings.get((peer, threads)):
                gain = theirs.speedup_over(timings[peer, args.threads[0]])
                cells += [f"{theirs.seconds * 1e3:.2f}", f"{gain:.2f}x"]
                cells += [f"{cosines[peer, threads]:.6f}", f"**{ours.speedup_over(theirs):.2f}x**"]
            else:
                cells += ["cannot load", "", "", ""]
        report.print_row(cells)


def compare(path: Path, args: argparse.Namespace) -> bool:
    """Prints a model's rows, and returns whether lowbit's outputs are right."""
    oracle = _onnxruntime.session(path, 1, optimised=False)
    (value,) = oracle.get_inputs()
    feeds = {value.name: read_images([args.folder / "cat.png"], value, ImageOptions())}
    (expected,) = oracle.run(None, feeds)

    loaders = {"lowbit": lowbit_run} | {peer: PEERS[peer] for peer in args.peers}
    runs = {
        (name, threads): run
        for threads in args.threads
        for name, load in loaders.items()
        if (run := load(path, threads, feeds))
    }
    timings = race(runs, rounds=args.rounds, threaded=max(args.threads) > 1)
    cosines = {key: cosine(run(), expected) for key, run in runs.items()}
    print_rows(path.stem, timings, cosines, args)
    least = 0.99999 if ".f32" in path.suffixes else 0.995
    return all(cosines["lowbit", threads] >= least for threads in args.threads)


def main() -> None:
    args = parse_arguments()
    environment.prepare(avx2=args.avx2)
    report.print_setting({peer: version(peer) for peer in args.peers})
    headings = ["Model", "Threads", "lowbit, ms", "Thread gain", "Cosine"]
    for peer in args.peers:
        headings += [f"{peer}, ms", "Thread gain", "Cosine", "Ratio"]
    report.print_headings(headings)
    if wrong := [path.name for path in args.paths if not compare(path, args)]:
        sys.exit(f"lowbit's output is wrong for {', '.join(wrong)}")


if __name__ == "__main__":
    main()
