"""Exports pretrained ResNets to ONNX and quantizes them with ONNX Runtime's tools.

Writes NAME.f32.onnx and NAME.FORM.onnx (qdq, qdq-u8, qoperator) for each model, the ImageNet
labels, and cat.png (Stefan van der Walt, CC0, from scikit-image), which calibration never sees.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo
from torchvision import transforms

from exporting import FORMS, export, quantize

MODELS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
PHOTOGRAPHS = ("astronaut", "coffee", "rocket", "camera", "coins", "clock", "grass", "brick")
CROPS_PER_PHOTOGRAPH = 4


def calibration_batches() -> list[NDArray[np.float32]]:
    """One batch of seeded random crops for each photograph that scikit-image bundles."""
    torch.manual_seed(0)
    crop = transforms.Compose(
        [
            transforms.RandomResizedCrop(224, scale=(0.3, 1.0)),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
        ]
    )
    pixels = [getattr(skimage.data, name)() for name in PHOTOGRAPHS]
    pixels.append(skimage.data.stereo_motorcycle()[0])
    images = [Image.fromarray(array).convert("RGB") for array in pixels]
    return [np.stack([crop(image) for _ in range(CROPS_PER_PHOTOGRAPH)]) for image in images]


def write_labels(path: Path) -> None:
    info = ImageNetInfo()
    labels = [info.index_to_description(index) for index in range(info.num_classes())]
    path.write_text("".join(f"{label}\n" for label in labels), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "models")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    args = parser.parse_args()

    args.output.mkdir(parents=True, exist_ok=True)
    write_labels(args.output / "imagenet_labels.txt")
    Image.fromarray(skimage.data.chelsea()).save(args.output / "cat.png")
    batches = calibration_batches()
    for name in args.models:
        source = args.output / f"{name}.f32.onnx"
        export(timm.create_model(f"hf-hub:{MODELS[name]}", pretrained=True), batches[0], source)
        for form in FORMS:
            quantize(source, args.output / f"{name}.{form}.onnx", batches, form)
        print(f"{name}: written to {args.output}")


if __name__ == "__main__":
    main()
