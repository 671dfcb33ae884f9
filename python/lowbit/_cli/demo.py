"""`lowbit demo`. bench/train_demo.py makes its files."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from .._session import InferenceSession
from .._timing import describe_machine, race
from . import arguments, display

DATA = Path(__file__).parents[1] / "demo_data"
MODEL = DATA / "fashion.f32.onnx"
MODELS = {"float32": MODEL, "int8": DATA / "fashion.int8.onnx"}

_TIMED_BATCH = 50


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands, "demo", "run a small bundled classifier in float and in int8", "lowbit demo"
    )
    arguments.add_threads(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    with np.load(DATA / "test_images.npz") as data:
        images, labels = data["images"].astype(np.float32) / 255, data["labels"]
    sessions = {name: InferenceSession(path, threads=args.threads) for name, path in MODELS.items()}
    answers = {name: s.run(None, {"image": images})[0].argmax(1) for name, s in sessions.items()}
    batch = {"image": images[:_TIMED_BATCH]}
    timings = race({name: partial(s.run, None, batch) for name, s in sessions.items()}, rounds=9)

    display.line(f"A small CNN classifies {len(images)} test images of Fashion-MNIST (Zalando).")
    display.line(f"{describe_machine()}, {display.count_text(sessions['int8'].threads, 'thread')}")
    display.line()
    numeric = ("accuracy", "size", "images/s", "speed")
    rows = [
        [
            name,
            f"{np.mean(answers[name] == labels):.1%}",
            f"{path.stat().st_size / 1000:.0f} kB",
            f"{_TIMED_BATCH / timings[name].seconds:,.0f}",
            f"{timings[name].speedup_over(timings['float32']):.2f}x",
        ]
        for name, path in MODELS.items()
    ]
    display.table(["model", *numeric], rows, numeric=numeric)
    display.line()
    agreed = np.sum(answers["float32"] == answers["int8"])
    display.line(f"The two agree on {agreed} of {len(images)} images. To see the int8 kernels:")
    display.line(f"  lowbit inspect {MODELS['int8']}")
