"""The command that follows a comparison's advice, as a shell takes it."""

import argparse
import itertools
import os
import shlex
from pathlib import Path

from ..._compare.report import Advice
from ..display import printable
from ..images import ImageOptions


def quantize_command(advice: Advice, args: argparse.Namespace) -> str:
    """Options are joined to their values, which may start with a dash."""
    source = str(args.reference)
    words = [
        *("lowbit", "quantize", f"./{source}" if source.startswith("-") else source),
        f"--output={_unused_name(args.quantized)}",
        f"--mode={advice.mode}",
        f"--calibration={args.data}",
        *([f"--samples={args.samples}"] if args.samples else []),
        *ImageOptions.from_args(args).flags(),
        *(f"--exclude={name}" for name in (*advice.exclude, *advice.already_float)),
    ]
    return " ".join(map(_quoted, words))


def _unused_name(quantized: object) -> Path:
    """Beside the quantized model, if that is a file."""
    path = quantized if isinstance(quantized, Path) else Path("quantized.onnx")
    names = (path.with_name(f"{path.stem}.{number}.onnx") for number in itertools.count(2))
    return next(name for name in names if not os.path.lexists(name))


def _quoted(word: str) -> str:
    """Characters that must not reach a terminal are spelled as bytes."""
    if printable(word) == word:
        return shlex.quote(word)
    spelled = (
        chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:03o}"
        for byte in os.fsencode(word)
    )
    return f"$'{''.join(spelled)}'"
