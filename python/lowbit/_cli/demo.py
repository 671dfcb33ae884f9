"""`lowbit demo`. bench/train_demo.py makes its files."""

import argparse
import shlex
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._quantizer import quantize_model
from .._session import InferenceSession
from .._timing import describe_machine, race
from . import arguments, display

DATA = Path(__file__).parents[1] / "demo_data"
MODEL = DATA / "fashion.f32.onnx"
CALIBRATION = DATA / "calibration.npz"

_TARGET = "fashion.int8.onnx"
_BATCH = 50


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "demo",
        "quantize a small bundled classifier, and run both forms",
        "lowbit demo",
        "lowbit demo --threads 1 --json",
    )
    arguments.add_json(parser)
    arguments.add_threads(parser)
    return parser


def make_models(folder: Path, threads: int = 0) -> dict[str, Path]:
    """The float model, and its int8 form, which is written into `folder`."""
    target = folder / _TARGET
    with np.load(CALIBRATION) as data, display.progress_bar() as progress:
        batches = [{"image": batch} for batch in data["image"].reshape(-1, _BATCH, 1, 28, 28)]
        quantize_model(MODEL, target, batches, threads=threads, progress=progress)
    return {"float32": MODEL, "int8": target}


def execute(args: argparse.Namespace) -> None:
    (display.as_json if args.json else _show)(_measure(args.threads or 0))


def _measure(threads: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="lowbit-") as folder:
        models = make_models(Path(folder), threads)
        sizes = {name: path.stat().st_size for name, path in models.items()}
        sessions = {name: InferenceSession(p, threads=threads) for name, p in models.items()}
    with np.load(DATA / "test_images.npz") as data:
        images, labels = data["images"].astype(np.float32) / 255, data["labels"]
    answers = {name: s.run(None, {"image": images})[0].argmax(1) for name, s in sessions.items()}
    batch = {"image": images[:_BATCH]}
    timings = race({name: partial(s.run, None, batch) for name, s in sessions.items()}, rounds=9)
    return {
        "machine": describe_machine(),
        "threads": sessions["int8"].threads,
        "images": len(images),
        "agreed": int(np.sum(answers["float32"] == answers["int8"])),
        "models": {
            name: {
                "accuracy": float(np.mean(answers[name] == labels)),
                "bytes": size,
                "images_per_second": _BATCH / timings[name].seconds,
                "speedup": timings[name].speedup_over(timings["float32"]),
            }
            for name, size in sizes.items()
        },
    }


def _show(result: dict[str, Any]) -> None:
    display.line("A small CNN for Fashion-MNIST (Zalando), quantized just now on training images,")
    display.line(f"classifies {result['images']} test images.")
    display.line(display.machine_text(result["threads"]))
    display.line()
    numeric = ("accuracy", "size", "images/s", "speed")
    rows = [
        [
            name,
            f"{model['accuracy']:.1%}",
            display.size_text(model["bytes"]),
            f"{model['images_per_second']:,.0f}",
            f"{model['speedup']:.2f}x",
        ]
        for name, model in result["models"].items()
    ]
    display.table(["model", *numeric], rows, numeric=numeric)
    display.line()
    agreed = f"{result['agreed']} of {result['images']}"
    display.line(f"The two agree on {agreed} images. To quantize it yourself:")
    words = [str(MODEL), "-o", _TARGET, "--calibration", str(CALIBRATION)]
    display.line(f"  lowbit quantize {shlex.join(words)}")
