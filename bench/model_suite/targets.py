"""The models that have a speed target, and their rows in the tables."""

from pathlib import Path

from parts import Arguments, matching

from . import files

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
}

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
}


def target_of(stem: str) -> float | None:
    return TARGETS.get(stem)


def title_of(stem: str) -> str:
    return TITLES[files.name_of(Path(stem))]


def choose(args: Arguments) -> list[str]:
    """The stems of the files that the arguments name; by default, of those with a target."""
    names = sorted(path.name for path in args.folder.glob("*.onnx"))
    stems = [Path(name).stem for name in matching(names, args)]
    if args.patterns:
        return stems
    return [stem for stem in TARGETS if stem in stems]
