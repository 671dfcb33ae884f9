"""Trains the model of `lowbit demo` on Fashion-MNIST, and writes the files that the package ships.

The data comes from Debian's dataset-fashion-mnist. Training is seeded and takes about three minutes
on one thread. The model takes pixels scaled to [0, 1].
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from exporting import export

EPOCHS = 4
BATCH = 128
BUNDLED_IMAGES = 500
CALIBRATION_IMAGES = 250


def read_split(folder: Path, split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The images and labels of one split, from IDX files."""

    def read(name: str, header: int) -> NDArray[np.uint8]:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 1, 28, 28), read("labels-idx1", 8)


def scaled(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    return pixels.astype(np.float32) / 255


def convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    )


class Residual(nn.Module):
    """A 3x3 convolution in `groups` groups and a pointwise one, around a skip connection."""

    def __init__(self, channels: int, groups: int) -> None:
        super().__init__()
        self.spatial = convolution(channels, channels, 3, groups=groups)
        self.pointwise = convolution(channels, channels, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + self.pointwise(torch.relu(self.spatial(x))))


def network() -> nn.Module:
    return nn.Sequential(
        convolution(1, 32, 3, stride=2),
        nn.ReLU(),
        Residual(32, groups=4),
        nn.MaxPool2d(2),
        convolution(32, 64, 3),
        nn.ReLU(),
        Residual(64, groups=64),
        convolution(64, 128, 3, stride=2, groups=2),
        nn.ReLU(),
        Residual(128, groups=128),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, 10),
    )


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    steps = len(images) // BATCH
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=EPOCHS * steps)
    for epoch in range(EPOCHS):
        total = 0.0
        for rows in torch.randperm(len(images))[: steps * BATCH].view(steps, BATCH):
            loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / steps:.3f}", flush=True)


def accuracy(model: nn.Module, images: NDArray[np.float32], labels: NDArray[np.uint8]) -> float:
    model.eval()
    with torch.no_grad():
        logits = torch.cat([model(batch) for batch in torch.from_numpy(images).split(BATCH)])
    return float(np.mean(logits.argmax(1).numpy() == labels))


def main() -> None:
    package = Path(__file__).parents[1] / "python" / "lowbit"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output", type=Path, default=package / "demo_data")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    pixels, labels = read_split(args.data, "train")
    images = scaled(pixels)
    model = network().to(memory_format=torch.channels_last)
    train(model, torch.from_numpy(images), torch.from_numpy(labels.astype(np.int64)))

    test_pixels, test_labels = read_split(args.data, "t10k")
    print(f"accuracy on the test set: {accuracy(model, scaled(test_pixels), test_labels):.2%}")

    args.output.mkdir(parents=True, exist_ok=True)
    export(model, images[:BATCH], args.output / "fashion.f32.onnx")
    np.savez_compressed(args.output / "calibration.npz", image=images[:CALIBRATION_IMAGES])
    np.savez_compressed(
        args.output / "test_images.npz",
        images=test_pixels[:BUNDLED_IMAGES],
        labels=test_labels[:BUNDLED_IMAGES],
    )


if __name__ == "__main__":
    main()
