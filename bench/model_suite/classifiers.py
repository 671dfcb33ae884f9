"""Making the image classifiers."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo

import exporting

from . import photographs
from .original import Original

VIT = "google/vit-base-patch16-224"
IMAGENET = IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD


def write_labels_and_photograph(folder: Path) -> None:
    info = ImageNetInfo()
    labels = [info.index_to_description(index) for index in range(info.num_classes())]
    text = "".join(f"{label}\n" for label in labels)
    (folder / "imagenet_labels.txt").write_text(text, encoding="utf-8")
    photographs.cat().save(folder / "cat.png")


def _classifier(
    name: str, module: torch.nn.Module, *normalisation: Sequence[float], convolutional: bool
) -> Original:
    batches = photographs.calibration_batches(*normalisation)
    calibration = [{exporting.INPUT: batch[:1]} for batch in batches]
    feeds = {exporting.INPUT: photographs.cat_batch(*normalisation)}
    return Original(name, module.eval(), feeds, calibration, convolutional=convolutional)


def cnn(name: str, weights: str) -> Original:
    module = timm.create_model(f"hf-hub:timm/{weights}", pretrained=True)
    return _classifier(name, module, *IMAGENET, convolutional=True)


def export_cnn(
    original: Original, folder: Path, *, forms: Iterable[str] = ("qdq-u8",), dynamo: bool = False
) -> None:
    batches = photographs.calibration_batches(*IMAGENET)
    source = original.file(folder, "f32")
    exporting.export(original.module, batches[0], source, dynamo=dynamo)
    for form in forms:
        exporting.quantize(source, original.file(folder, form), batches, form)


class _Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image).logits


def vit(name: str) -> Original:
    from transformers import ViTForImageClassification  # Slow, and no CNN needs it.

    module = _Logits(ViTForImageClassification.from_pretrained(VIT))
    return _classifier(name, module, [0.5] * 3, [0.5] * 3, convolutional=False)


def export_vit(original: Original, folder: Path) -> None:
    image, source = original.feeds[exporting.INPUT], original.file(folder, "f32")
    exporting.export(original.module, np.concatenate([image, image[..., ::-1]]), source)
    exporting.quantize_dynamically(source, original.file(folder, "dynamic"))
