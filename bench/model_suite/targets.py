"""The models that have a speed target, and their rows in the tables."""

import argparse
from pathlib import Path

from parts import Arguments, matching

from . import files

SPEECH_TITLES = {
    "whisper-encoder": "Whisper-tiny, encoder",
    "whisper-decoder": "Whisper-tiny, decoder",
    "wav2vec2": "wav2vec2-base",
    "piper": "Piper",
}
TITLES = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "resnext50": "ResNeXt-50",
    "mobilenetv2": "MobileNetV2",
    "mobilenetv3": "MobileNetV3",
    "efficientnet-b0": "EfficientNet-B0",
    "convnext-atto": "ConvNeXt-atto",
    "minilm": "MiniLM-L6",
    "vit-base": "ViT-B/16",
    "distilgpt2": "distilgpt2",
} | SPEECH_TITLES

# The least speed over ONNX Runtime on the same file, at every thread count.
TARGETS = {
    "resnet18.qdq-u8": 1.25,
    "resnet50.qdq-u8": 1.15,
    "resnext50.qdq-u8": 1.6,
    "mobilenetv2.qdq-u8": 1.3,
    "mobilenetv3.qdq-u8": 1.2,
    "efficientnet-b0.qdq-u8": 1.2,
    "convnext-atto.qdq-u8": 1.2,
    "minilm.dynamic": 1.25,
    "vit-base.dynamic": 1.15,
    "whisper-encoder.dynamic": 1.2,
    "whisper-decoder.dynamic": 1.2,
    "wav2vec2.dynamic": 1.2,
    "distilgpt2.int4": 1.2,
    "resnet18.f32": 1.4,
    "resnet50.f32": 1.15,
    "resnext50.f32": 1.1,
    "mobilenetv2.f32": 1.1,
    "mobilenetv3.f32": 1.05,
    "efficientnet-b0.f32": 1.05,
    "convnext-atto.f32": 1.05,
    "minilm.f32": 1.05,
    "vit-base.f32": 1.05,
    "whisper-encoder.f32": 1.05,
    "whisper-decoder.f32": 1.05,
    "piper.f32": 1.05,
}
WITHOUT_TARGET = [
    "distilbert.dynamic",
    "distilgpt2.dynamic",
    "resnet18.qoperator",
    "resnet50.qoperator",
    "distilbert.f32",
    "distilgpt2.f32",
    "minilm.f32-fused",
]
SUITES = {"targets": list(TARGETS), "others": WITHOUT_TARGET}


def target_of(stem: str) -> float | None:
    return TARGETS.get(stem)


def precision_of(stem: str) -> str:
    form = stem.split(".")[1]
    return "f32" if form.startswith("f32") else "int4" if form == "int4" else "int8"


def raced_precisions(name: str) -> list[str]:
    """Those in which a model has a target. The peers meet 4 bits with their int8."""
    found = {precision_of(stem) for stem in TARGETS if files.name_of(Path(stem)) == name}
    return sorted({"f32" if precision == "f32" else "int8" for precision in found})


def is_speech(stem: str) -> bool:
    return files.name_of(Path(stem)) in SPEECH_TITLES


def title_of(stem: str) -> str:
    return TITLES[files.name_of(Path(stem))]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--suite", choices=SUITES, help="look for TEXT only among these files")


def choose(args: Arguments) -> list[str]:
    """The stems of the files that the arguments name; by default, of those with a target."""
    if args.suite:
        return matching(SUITES[args.suite], args)
    names = sorted(path.name for path in args.folder.glob("*.onnx"))
    stems = [Path(name).stem for name in matching(names, args)]
    if args.patterns:
        return stems
    return [stem for stem in TARGETS if stem in stems]
