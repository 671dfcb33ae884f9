"""`lowbit quantize`."""

import argparse
import dataclasses
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .._files import require_onnx
from .._language.locating import locate
from .._quantizer import quantize_model
from .._quantizer.options import BLOCK_SIZES, DEFAULT_BLOCK_SIZE, MODE_NAMES, MODES, OPTION_MODES
from .._quantizer.report import QuantizationReport
from .._session import InferenceSession
from . import arguments, display, files, hub, images, language, samples
from .language import quantize as language_models
from .language.samples import TOKENS, TextSamples
from .samples import Samples

_AUTO = "mixed for a model with convolutions, dynamic for any other"
# With fewer samples, a figure can be several dB from that of other data.
_FEW_SAMPLES = 10
_MOST_NAMES = 3


def _decibels(text: str) -> float:
    return arguments.number(text, "a number of decibels such as 30")


def _share(text: str) -> float:
    wanted = "a share such as 0.99 or 99%"
    if text.endswith("%"):
        return arguments.number(text[:-1], wanted, lambda value: 0 <= value <= 100) / 100
    return arguments.number(text, wanted, lambda value: 0 <= value <= 1)


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "quantize",
        "quantize a float model, keeping in float the layers that would ruin it",
        "lowbit quantize resnet18.onnx -o out.onnx --calibration photos/ --preprocess imagenet",
        "lowbit quantize vit/model.onnx -o out.onnx --calibration photos/ --min-agreement 0.99",
        "lowbit quantize minilm.onnx -o minilm.int8.onnx",
        "lowbit quantize gpt2.onnx -o gpt2.int4.onnx --mode weight4 --block-size 64",
        "lowbit quantize smollm2/ -o smollm2.gguf --type Q4_0 --calibration text.txt",
    )
    language.add_any_model(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the quantized model")
    samples.add_options(parser, "--calibration", required=False)
    arguments.add_json(parser)
    arguments.add_threads(parser)

    summaries = {"auto": _AUTO} | {name: mode.summary for name, mode in MODES.items()}
    modes = "\n".join(f"{name:9}{summary}" for name, summary in summaries.items())
    add = parser.add_argument_group(
        "modes",
        f"{modes}\nStatic and mixed need --calibration, and without it no mode is measured.",
    ).add_argument
    add("--mode", choices=MODE_NAMES, default="auto", metavar="MODE", help="default: auto")
    add("--symmetric", action="store_true", help="static: s8 activations with zero point 0")
    listed = ", ".join(map(str, BLOCK_SIZES))
    sizes = f"weight8, weight4: one of {listed} (default: {DEFAULT_BLOCK_SIZE})"
    add("--block-size", type=int, choices=BLOCK_SIZES, metavar="N", help=sizes)
    forms = "weight8, weight4: MatMulNBits nodes (the default), or slower standard ones"
    add("--matmul-nbits", action=argparse.BooleanOptionalAction, help=forms)
    add("--exclude", action="append", metavar="NODE", help="leave it in float; may be repeated")

    add = parser.add_argument_group(
        "accuracy budget",
        "The worst layers stay in float until it is met, on samples that set no ranges.",
    ).add_argument
    floors = f"default: {MODES['static'].floor}, or {MODES['weight4'].floor} for weight4"
    add("--min-sqnr", type=_decibels, metavar="DB", help=f"of each output ({floors})")
    add("--min-agreement", type=_share, metavar="SHARE", help="of rows that keep their best class")
    language_models.add_options(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    if language_models.applies(args):
        language_models.execute(args)
        return
    _check_flags(args)
    is_folder = language.is_language_model(args.model)
    model = locate(str(args.model)).file if is_folder else hub.fetch(args.model, args.cleanup)
    require_onnx(model, "quantize")
    files.check_target(args.output, "--output", filter(None, [model, args.calibration]))
    data: Samples | TextSamples | None = None
    if args.calibration:
        inputs = InferenceSession(model, threads=1).get_inputs()
        if language.is_text_file(args.calibration) and TOKENS in (each.name for each in inputs):
            data = TextSamples(args.calibration, inputs, args)
        else:
            data = Samples(args.calibration, inputs, args, [args.model])
        files.check_target(args.output, "--output", data.files())
    with display.progress_bar() as show:

        def progress(stage: str, done: int, total: int | None) -> None:
            # The quantizer cannot know the length of the stream that it is reading.
            show(stage, *((data.count, data.expected) if data and total is None else (done, total)))

        report = quantize_model(
            model,
            args.output,
            data,
            mode=args.mode,
            symmetric=args.symmetric,
            block_size=args.block_size,
            matmul_nbits=args.matmul_nbits,
            exclude=args.exclude or (),
            min_sqnr=args.min_sqnr,
            min_agreement=args.min_agreement,
            threads=args.threads or 0,
            progress=progress,
        )
    if data:
        data.warn_of_skipped()
    if args.json:
        read = data.report() if data else {"samples": 0, "skipped": [], "preprocessing": []}
        reasons = {"unsupported": dict(report.unsupported)}
        display.as_json(dataclasses.asdict(report) | reasons | read)
    else:
        _show(report, data, args)


def _check_flags(args: argparse.Namespace) -> None:
    def misplaced(name: str, missing: str) -> arguments.UsageError:
        return arguments.UsageError(f"--{name.replace('_', '-')} needs {missing}")

    for name in ("type", "max_size"):
        if getattr(args, name) is not None:
            raise misplaced(name, "a language model in safetensors or GGUF; ONNX takes --mode")
    for name, modes in OPTION_MODES.items():
        if getattr(args, name) and args.mode not in modes:
            raise misplaced(name, f"--mode {' or '.join(modes)}")
    for name in ("min_sqnr", "min_agreement", "samples"):
        if getattr(args, name) is not None and not args.calibration:
            raise misplaced(name, "--calibration PATH")


def _show(
    report: QuantizationReport, data: Samples | TextSamples | None, args: argparse.Namespace
) -> None:
    sizes = " to ".join(map(display.size_text, (report.source_bytes, report.target_bytes)))
    counts = {"quantized": report.quantized, "kept in float": report.kept}
    layers = [f"{len(names)} {state}" for state, names in counts.items() if names]
    layers += [f"{len(report.unsupported)} left in float"] if report.unsupported else []
    facts = [
        ("mode", f"{report.mode}: {MODES[report.mode].summary}"),
        *([("samples", data.summary())] if data else []),
        *([("images", data.reader.summary())] if data and data.reader else []),
        ("layers", ", ".join(layers)),
        *(("", f"kept {_purpose(report, args)}: {name}") for name in report.kept),
        *(("", text) for text in _unsupported_texts(report)),
        ("in float", _float_text(report)),
        ("size", f"{sizes} ({report.target_bytes / report.source_bytes:.0%})"),
        ("quality", _quality_text(report, has_samples=data is not None)),
    ]
    display.line(f"Wrote {args.output}")
    for heading, text in facts:
        display.line(f"  {heading:9}{text}")
    words = [
        args.model,
        args.output,
        "--data",
        args.calibration or "PATH",
        *images.ImageOptions.from_args(args).flags(),
    ]
    display.line()
    is_text = isinstance(data, TextSamples)
    display.line("To measure its predictions:" if is_text else "To see the error of each layer:")
    display.line(f"  lowbit compare {shlex.join(map(str, words))}")


def _float_text(report: QuantizationReport) -> str:
    shares = {"arithmetic": report.float_arithmetic, "weights' bytes": report.float_weights}
    return ", ".join(f"{x:.1%} of the {what}" for what, x in shares.items() if x is not None)


def _purpose(report: QuantizationReport, args: argparse.Namespace) -> str:
    if report.min_sqnr is None:
        return "as unsafe without samples"
    if args.min_sqnr is None and args.min_agreement is None:
        return f"for the floor of {report.min_sqnr:g} dB"
    return "for the budget"


def _unsupported_texts(report: QuantizationReport) -> Iterator[str]:
    by_reason = defaultdict(list)
    for name, reason in report.unsupported:
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        yield f"left because {reason}: {', '.join(names[:_MOST_NAMES])}{more}"


def _quality_text(report: QuantizationReport, *, has_samples: bool) -> str:
    quality = report.quality
    if has_samples and report.min_sqnr is None:
        return "not measured: the samples are constant"
    if quality is None and has_samples:
        return "not measured: with under 5 samples that vary, none is held out"
    if quality is None:
        return "not measured: no --calibration"
    figures = [
        *([f"SQNR {display.decibel_text(quality.sqnr)}"] if quality.sqnr is not None else []),
        *([f"top-1 agreement {quality.agreement:.1%}"] if quality.agreement is not None else []),
        f"on {display.count_text(quality.samples, 'held-out sample')}",
    ]
    caution = " only, so it is a rough figure" if quality.samples < _FEW_SAMPLES else ""
    return ", ".join(figures) + caution
