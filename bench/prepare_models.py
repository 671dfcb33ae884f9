"""Exports the model suite to ONNX, quantizes it with ONNX Runtime's tools, and converts it.

Each model gets NAME.f32.onnx, its quantized forms NAME.FORM.onnx, and a real input in
NAME.inputs.npz. Every export is checked against eager PyTorch. The folder also gets the ImageNet
labels, and cat.png (Stefan van der Walt, CC0, from scikit-image).

The models with a speed target are also converted for the peers that have formats of their own, into
the subfolder "peers". A conversion that fails leaves its reason there, which the tables then give.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import conversions
from exporting import FORMS
from model_suite import classifiers, decoder, encoders, files, speech
from model_suite.original import Original
from model_suite.targets import TITLES

Recipe = tuple[Callable[[str], Original], Callable[[Original, Path], None]]


def _cnn(weights: str, **options: object) -> Recipe:
    return partial(classifiers.cnn, weights=weights), partial(classifiers.export_cnn, **options)


MODELS: dict[str, Recipe] = {
    "resnet18": _cnn("resnet18.a1_in1k", forms=FORMS),
    "resnet50": _cnn("resnet50.a1_in1k", forms=FORMS),
    "resnext50": _cnn("resnext50_32x4d.a1h_in1k"),
    "mobilenetv2": _cnn("mobilenetv2_100.ra_in1k", dynamo=True),
    "mobilenetv3": _cnn("mobilenetv3_large_100.ra_in1k"),
    "efficientnet-b0": _cnn("efficientnet_b0.ra_in1k"),
    "convnext-atto": _cnn("convnext_atto.d2_in1k"),
    "vit-base": (classifiers.vit, classifiers.export_vit),
    "minilm": (encoders.minilm, encoders.export_minilm),
    "distilbert": (encoders.distilbert, encoders.export_distilbert),
    "distilgpt2": (decoder.distilgpt2, decoder.export_distilgpt2),
    "whisper-encoder": (speech.whisper_encoder, speech.export_whisper),
    "whisper-decoder": (speech.whisper_decoder, speech.export_whisper),
    "wav2vec2": (speech.wav2vec2, speech.export_wav2vec2),
    "piper": (speech.piper, speech.export_piper),
}
FORMATS = ["onnx", *files.PEER_SUFFIXES]


def prepare(name: str, folder: Path, formats: list[str]) -> None:
    load, export = MODELS[name]
    original = load(name)
    if "onnx" in formats:
        np.savez(files.inputs_of(original.file(folder, "f32")), **original.feeds)
        export(original, folder)
    for peer in files.PEER_SUFFIXES:
        if peer in formats and name in TITLES:
            conversions.convert(original, folder, peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "models")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    args = parser.parse_args()

    args.output.mkdir(parents=True, exist_ok=True)
    if "onnx" in args.formats:
        classifiers.write_labels_and_photograph(args.output)
    for name in args.models:
        prepare(name, args.output, args.formats)
        print(f"{name}: written to {args.output}", flush=True)


if __name__ == "__main__":
    main()
