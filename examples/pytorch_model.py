"""Runs a PyTorch model on lowbit in three ways, and compares each with the model itself.

Usage: python examples/pytorch_model.py OUTPUT.onnx
It needs the extra: pip install '.[torch]'
"""

import sys

import torch
from torch import nn

import lowbit
import lowbit.torch


def main(path: str) -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 15 * 15, 10)
    ).eval()
    images = torch.randn(4, 3, 32, 32)
    results = {}

    with torch.inference_mode():
        expected = model(images)

        quantized = lowbit.torch.quantize_dynamic(model)
        results["quantize_dynamic"] = quantized(images)

        compiled = torch.compile(model, backend="lowbit")
        results["torch.compile"] = compiled(images)
        print(lowbit.torch.explain(compiled, images), end="\n\n")

    samples = [torch.randn(8, 3, 32, 32) for _ in range(10)]  # Use real inputs for a real model.
    lowbit.torch.export(model, images, path, calibration=samples, input_names=["images"])
    (scores,) = lowbit.InferenceSession(path).run(None, {"images": images})
    results["export"] = torch.from_numpy(scores)

    for way, result in results.items():
        print(f"{way}: {float((result - expected).norm() / expected.norm()):.2%} error")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
