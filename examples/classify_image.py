"""Says what a photograph shows, with an ImageNet classifier in float or int8.

pip install .
python bench/prepare_models.py --models resnet50    # or bring your own model and labels
cd bench/models
python ../../examples/classify_image.py resnet50.qdq.onnx imagenet_labels.txt cat.png
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import lowbit

# How most ImageNet models were trained. Check your model's card: some use 0.5 throughout.
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def read_image(path: Path) -> np.ndarray:
    """The middle of a photograph, as a batch of one: [1, 3, 224, 224]."""
    with Image.open(path) as file:
        upright = ImageOps.exif_transpose(file).convert("RGB")
    middle = ImageOps.fit(upright, (256, 256)).crop((16, 16, 240, 240))
    pixels = (np.asarray(middle, np.float32) / 255 - MEAN) / DEVIATION
    return pixels.transpose(2, 0, 1)[None]


def main() -> None:
    parser = argparse.ArgumentParser(description="Says what a photograph shows.")
    parser.add_argument("model", type=Path, help="an ONNX file")
    parser.add_argument("labels", type=Path, help="one class name a line")
    parser.add_argument("image", type=Path)
    args = parser.parse_args()
    labels = args.labels.read_text(encoding="utf-8-sig").splitlines()

    session = lowbit.InferenceSession(args.model)
    (logits,) = session.run(None, {session.get_inputs()[0].name: read_image(args.image)})

    weights = np.exp(logits[0] - logits.max())
    for index in np.argsort(-weights)[:5]:
        print(f"{weights[index] / weights.sum():6.1%}  {labels[index]}")


if __name__ == "__main__":
    main()
