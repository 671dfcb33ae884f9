"""Photographs that scikit-image bundles, as the inputs of image classifiers."""

from collections.abc import Sequence

import numpy as np
import skimage.data
import torch
from numpy.typing import NDArray
from PIL import Image
from torchvision import transforms

CALIBRATION = ("astronaut", "coffee", "rocket", "camera", "coins", "clock", "grass", "brick")
SIZE = 224


def cat() -> Image.Image:
    """By Stefan van der Walt, CC0. Calibration never sees it."""
    return Image.fromarray(skimage.data.chelsea())


def cat_batch(mean: Sequence[float], deviation: Sequence[float]) -> NDArray[np.float32]:
    steps = [transforms.Resize(256), transforms.CenterCrop(SIZE), transforms.ToTensor()]
    return transforms.Compose([*steps, transforms.Normalize(mean, deviation)])(cat())[None].numpy()


def calibration_batches(
    mean: Sequence[float], deviation: Sequence[float]
) -> list[NDArray[np.float32]]:
    """One batch of three seeded random crops for each photograph."""
    torch.manual_seed(0)
    crop = transforms.Compose(
        [
            transforms.RandomResizedCrop(SIZE, scale=(0.3, 1.0)),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(mean, deviation),
        ]
    )
    pixels = [getattr(skimage.data, name)() for name in CALIBRATION]
    pixels.append(skimage.data.stereo_motorcycle()[0])
    images = [Image.fromarray(array).convert("RGB") for array in pixels]
    return [np.stack([crop(image) for _ in range(3)]) for image in images]
