"""`lowbit quantize`, of a language model."""

import argparse
import dataclasses
import re
import shlex
from collections import Counter
from decimal import Decimal

from ..._language import locating, quantizing
from ..._language.quantizing.report import LanguageQuantizationReport
from .. import arguments, display, images
from . import is_language_model, refuse_options

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_ONNX_OPTIONS = ("symmetric", "block_size", "exclude")
_ONNX_SETTINGS = ("matmul_nbits", "min_sqnr", "min_agreement")


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]i?)?b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 250MB or 1.5GiB")
    return int(Decimal(match[1]) * _UNITS[match[2] or ""])


def add_options(parser: arguments.Parser) -> None:
    group = parser.add_argument_group(
        "language models",
        "The output is a GGUF file. --calibration is a text file, which gives two in three of the\n"
        f"--samples passages of 512 tokens (default: {quantizing.DEFAULT_SAMPLES}). "
        "The model itself writes the rest.",
    )
    add = group.add_mutually_exclusive_group().add_argument
    usual = f"default: {quantizing.DEFAULT_TYPE}"
    add("--type", type=str.upper, choices=quantizing.TYPES, help=usual)
    add("--max-size", type=_size, metavar="SIZE", help="the best mix of types within, say, 250MB")


def applies(args: argparse.Namespace) -> bool:
    """A folder may also hold an ONNX model."""
    if not is_language_model(args.model):
        return False
    path, _ = locating.find(str(args.model))
    return locating.is_safetensors(path.name) or locating.is_gguf(path)


def execute(args: argparse.Namespace) -> None:
    given = {name: getattr(args, name) for name in _ONNX_OPTIONS}
    given |= {name: getattr(args, name) is not None for name in _ONNX_SETTINGS}
    given["mode"] = args.mode != "auto"
    refuse_options({f"--{name.replace('_', '-')}": value for name, value in given.items()})
    refuse_options(dict.fromkeys(images.ImageOptions.from_args(args).flags()[:1], True))
    with display.progress_bar() as progress:
        report = quantizing.quantize_language_model(
            str(args.model),
            args.output,
            args.calibration,
            type=args.type,
            max_bytes=args.max_size,
            samples=args.samples or quantizing.DEFAULT_SAMPLES,
            threads=args.threads or 0,
            progress=progress,
        )
    if args.json:
        display.as_json(dataclasses.asdict(report))
    else:
        _show(report, args)


def _show(report: LanguageQuantizationReport, args: argparse.Namespace) -> None:
    counts = Counter(report.tensors.values()).most_common()
    sizes = " to ".join(map(display.size_text, (report.source_bytes, report.target_bytes)))
    quality = report.quality
    facts = {
        "type": f"{report.type}, with matrices in " + ", ".join(f"{k} ({n})" for k, n in counts),
        "text": _text_summary(report, args),
        "size": f"{sizes} ({report.target_bytes / report.source_bytes:.0%})",
        "quality": f"KL divergence {quality.kl_divergence:.3g}, same top token "
        f"{quality.agreement:.1%}, on {quality.tokens:,} held-out tokens",
    }
    display.line(f"Wrote {args.output}")
    for heading, text in facts.items():
        display.line(f"  {heading:9}{text}")
    display.line()
    display.line("To measure it on other text:")
    display.line(f"  lowbit compare {shlex.join(map(str, [args.model, args.output]))} --data TEXT")


def _text_summary(report: LanguageQuantizationReport, args: argparse.Namespace) -> str:
    written = f"the model wrote {report.written_tokens:,}"
    if not args.calibration:
        return f"no --calibration, so {written} tokens of its own"
    read = f"{report.text_tokens:,} tokens of {args.calibration}"
    return f"{read}, and {written} more" if report.written_tokens else read
