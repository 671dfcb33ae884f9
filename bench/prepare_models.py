"""Exports the model suite to ONNX, and quantizes it with ONNX Runtime's tools.

Each model gets NAME.f32.onnx, its quantized forms NAME.FORM.onnx, and a real input in
NAME.inputs.npz. Every export is checked against eager PyTorch. The folder also gets the ImageNet
labels, and cat.png (Stefan van der Walt, CC0, from scikit-image).
"""

import argparse
from functools import partial
from pathlib import Path

from exporting import FORMS
from model_suite import classifiers, decoder, encoders


def _cnn(name: str, weights: str, **options: object) -> dict[str, partial[None]]:
    return {name: partial(classifiers.cnn, name=name, weights=weights, **options)}


MODELS = {
    **_cnn("resnet18", "resnet18.a1_in1k", forms=FORMS),
    **_cnn("resnet50", "resnet50.a1_in1k", forms=FORMS),
    **_cnn("resnext50", "resnext50_32x4d.a1h_in1k"),
    **_cnn("mobilenetv2", "mobilenetv2_100.ra_in1k", dynamo=True),
    **_cnn("efficientnet-b0", "efficientnet_b0.ra_in1k"),
    "vit-base": classifiers.vit,
    "minilm": encoders.minilm,
    "distilbert": encoders.distilbert,
    "distilgpt2": decoder.distilgpt2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "models")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    args = parser.parse_args()

    args.output.mkdir(parents=True, exist_ok=True)
    classifiers.write_labels_and_photograph(args.output)
    for name in args.models:
        MODELS[name](args.output)
        print(f"{name}: written to {args.output}", flush=True)


if __name__ == "__main__":
    main()
