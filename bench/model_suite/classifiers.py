"""Making the image classifiers."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo

import exporting

from . import photographs

VIT = "google/vit-base-patch16-224"


def write_labels_and_photograph(folder: Path) -> None:
    info = ImageNetInfo()
    labels = [info.index_to_description(index) for index in range(info.num_classes())]
    text = "".join(f"{label}\n" for label in labels)
    (folder / "imagenet_labels.txt").write_text(text, encoding="utf-8")
    photographs.cat().save(folder / "cat.png")


def _with_random_weights(architecture: str, images: np.ndarray) -> torch.nn.Module:
    """A seeded network whose BatchNorm statistics fit `images`, so that no layer fades away."""
    torch.manual_seed(0)
    module = timm.create_model(architecture)
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            # ResNets start each branch at 0. Positive shifts keep rounding errors from growing
            # layer by layer, as they do not in a trained network.
            layer.weight.data.clamp_(min=0.25)
            layer.bias.data.uniform_(0, 1).mul_(layer.weight.data)
    with torch.no_grad():
        module.train()(torch.from_numpy(images))
    return module


def cnn(
    folder: Path,
    name: str,
    weights: str,
    *,
    forms: Iterable[str] = ("qdq-u8",),
    dynamo: bool = False,
) -> None:
    """A timm model. If its weights cannot be had they are random, and its name says so."""
    normalisation = IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
    batches = photographs.calibration_batches(*normalisation)
    try:
        module = timm.create_model(f"hf-hub:timm/{weights}", pretrained=True)
    except (HfHubHTTPError, LocalEntryNotFoundError):
        print(f"timm/{weights} cannot be downloaded, so {name} gets random weights")
        images = np.stack([batch[0] for batch in batches])
        module, name = _with_random_weights(weights.split(".")[0], images), f"{name}-random"
    np.savez(folder / f"{name}.inputs.npz", image=photographs.cat_batch(*normalisation))
    source = folder / f"{name}.f32.onnx"
    exporting.export(module, batches[0], source, dynamo=dynamo)
    for form in forms:
        exporting.quantize(source, folder / f"{name}.{form}.onnx", batches, form)


class _Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image).logits


def vit(folder: Path) -> None:
    from transformers import ViTForImageClassification  # Slow, and no CNN needs it.

    image = photographs.cat_batch([0.5] * 3, [0.5] * 3)
    np.savez(folder / "vit-base.inputs.npz", image=image)
    source = folder / "vit-base.f32.onnx"
    sample = np.concatenate([image, image[..., ::-1]])
    exporting.export(_Logits(ViTForImageClassification.from_pretrained(VIT)), sample, source)
    exporting.quantize_dynamically(source, folder / "vit-base.dynamic.onnx")
