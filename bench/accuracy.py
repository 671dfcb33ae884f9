"""Measures the accuracy of lowbit's quantizer, beside ONNX Runtime's and NNCF at several settings.

It reads the float models that prepare_models.py writes. Every file runs on lowbit. The peers'
files take minutes to make, so they are kept in the output folder and made only once. The networks
that are hard to quantize need a folder of ImageNet photographs.
"""

# ruff: noqa: E402

import argparse
import itertools
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import environment

environment.prepare(avx2=False)  # Before ONNX Runtime loads.

import matplotlib.cbook
import numpy as np
import onnx
import onnxruntime
import skimage.data
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image
from transformers import AutoTokenizer

import lowbit
from model_suite.encoders import MINILM
from model_suite.photographs import CALIBRATION
from model_suite.texts import PASSAGE
from report import print_headings, print_row, print_setting
from train_demo import read_split, scaled

Feeds = dict[str, NDArray[Any]]

HELD_OUT = ("chelsea", "hubble_deep_field", "immunohistochemistry", "retina", "moon", "gravel")
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# For each network that is hard to quantize, the mean and the deviation of its pixels.
HARD = {
    **dict.fromkeys(
        ["efficientnet-b0", "mobilenetv3", "convnext-atto"], (IMAGENET_MEAN, IMAGENET_DEVIATION)
    ),
    "vit-base": ((0.5,) * 3, (0.5,) * 3),
}
TIMED_ROUNDS = 30
ONNXRUNTIME_SETTINGS = {
    "MinMax": ("MinMax", {}),
    "Entropy": ("Entropy", {}),
    "Distribution": ("Distribution", {}),
    "Percentile 99.99": ("Percentile", {"CalibPercentile": 99.99}),
    "Percentile 99.999": ("Percentile", {"CalibPercentile": 99.999}),
    "Percentile 99.9999": ("Percentile", {"CalibPercentile": 99.9999}),
}
# NNCF's presets. The mixed one has asymmetric activations.
NNCF_SETTINGS = {"NNCF performance": "performance", "NNCF mixed": "mixed"}
PEER_SETTINGS = [*ONNXRUNTIME_SETTINGS, *NNCF_SETTINGS]


def crops(photographs: Sequence[NDArray[np.uint8]], each: int) -> Iterator[Feeds]:
    """Seeded squares of 30% to 100% of the shorter side, from each photograph in turn."""
    random = np.random.default_rng(0)
    images = [Image.fromarray(pixels).convert("RGB") for pixels in photographs]
    for _, image in itertools.product(range(each), images):
        side = min(image.size) * random.uniform(0.3, 1)
        left, top = (random.uniform(0, size - side) for size in image.size)
        crop = image.resize((224, 224), box=(left, top, left + side, top + side))
        pixels = (np.asarray(crop) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
        yield {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


def calibration_crops(each: int = 6) -> Iterator[Feeds]:
    photographs = [getattr(skimage.data, name)() for name in CALIBRATION]
    return crops([*photographs, skimage.data.stereo_motorcycle()[0]], each)


def held_out_crops(each: int = 10) -> Iterator[Feeds]:
    portrait = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg"))
    return crops([np.asarray(portrait), *(getattr(skimage.data, n)() for n in HELD_OUT)], each)


def central_crop(path: Path, mean: Sequence[float], deviation: Sequence[float]) -> Feeds:
    image = Image.open(path).convert("RGB")
    side = 0.875 * min(image.size)
    left, top = ((size - side) / 2 for size in image.size)
    crop = image.resize((224, 224), box=(left, top, left + side, top + side))
    pixels = (np.asarray(crop) / np.float32(255) - np.float32(mean)) / np.float32(deviation)
    return {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: Sequence[Feeds]) -> None:
        self._samples = samples
        self.set_range(0, len(samples))

    def __len__(self) -> int:
        return len(self._samples)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._rest = iter(self._samples[start_index:end_index])

    def get_next(self) -> Feeds | None:
        return next(self._rest, None)


def leave_output_in_float(model: onnx.ModelProto) -> None:
    """lowbit does not round a model's output to 8 bits, so the peer is spared that too."""
    producers = {node.output[0]: node for node in model.graph.node}
    dequantize = producers[model.graph.output[0].name]
    quantize = producers[dequantize.input[0]]
    producers[quantize.input[0]].output[0] = dequantize.output[0]
    model.graph.node.remove(quantize)
    model.graph.node.remove(dequantize)


def quantize_with_nncf(source: Path, target: Path, setting: str, samples: Sequence[Feeds]) -> None:
    import nncf

    preset = nncf.QuantizationPreset(NNCF_SETTINGS[setting])
    model = onnx.load(source)
    model = nncf.quantize(model, nncf.Dataset(samples), preset=preset, subset_size=len(samples))
    onnx.save(model, target)


def quantize_with_onnxruntime(
    source: Path, target: Path, setting: str, samples: Sequence[Feeds]
) -> None:
    method, options = ONNXRUNTIME_SETTINGS[setting]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
        quantization.quantize_static(
            path,
            path,
            Reader(samples),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibrate_method=quantization.CalibrationMethod[method],
            # In two parts, or it holds every value of every sample at once.
            extra_options={"CalibStridedMinMax": len(samples) // 2, **options},
        )
        model = onnx.load(path)
    leave_output_in_float(model)
    onnx.save(model, target)


def outputs(model: Path, samples: Sequence[Feeds], threads: int) -> list[NDArray[Any]]:
    session = lowbit.InferenceSession(model, threads=threads)
    return [session.run(None, feeds)[0] for feeds in samples]


def sqnr(expected: NDArray[Any], actual: NDArray[Any]) -> float:
    return float(20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(expected - actual)))


def quantized_files(
    name: str, calibration: Sequence[Feeds], args: argparse.Namespace
) -> tuple[dict[str, Path], lowbit.QuantizationReport]:
    source = args.models / f"{name}.f32.onnx"
    files = {"lowbit": args.output / f"{name}.lowbit.onnx"}
    report = lowbit.quantize_model(source, files["lowbit"], calibration, threads=args.threads)
    for setting in PEER_SETTINGS if args.peer_settings is None else args.peer_settings:
        is_nncf = setting in NNCF_SETTINGS
        title = setting if is_nncf else f"ONNX Runtime, {setting}"
        path = files[title] = args.output / f"{name}.{setting}.onnx"
        if not path.exists():
            quantize = quantize_with_nncf if is_nncf else quantize_with_onnxruntime
            quantize(source, path, setting, calibration)
    return files, report


def relative_times(files: Sequence[Path], feeds: Feeds) -> NDArray[Any]:
    """The time of each file on one thread over the first's, as the median of alternating runs."""
    sessions = [lowbit.InferenceSession(path, threads=1) for path in files]
    seconds = np.zeros((TIMED_ROUNDS, len(files)))
    for row, column in np.ndindex(seconds.shape):
        start = time.perf_counter()
        sessions[column].run(None, feeds)
        seconds[row, column] = time.perf_counter() - start
    return np.median(seconds / seconds[:, :1], axis=0)


def classifier(name: str, args: argparse.Namespace) -> None:
    if name in HARD:
        paths = sorted(p for p in args.photographs.iterdir() if p.suffix.lower().startswith(".jp"))
        measured = [path for i, path in enumerate(paths) if i % 10 in (2, 4, 6, 8)]
        calibration, samples = (
            [central_crop(path, *HARD[name]) for path in part] for part in (paths[::20], measured)
        )
    else:
        calibration, samples = list(calibration_crops()), list(held_out_crops())
    files, report = quantized_files(name, calibration, args)
    expected = np.concatenate(outputs(args.models / f"{name}.f32.onnx", samples, args.threads))
    times = relative_times(list(files.values()), samples[0])
    print_headings([name, "SQNR, dB", "Same top class", "Time, over lowbit's file"])
    for (title, path), ratio in zip(files.items(), times, strict=True):
        actual = np.concatenate(outputs(path, samples, args.threads))
        same = f"{np.sum(actual.argmax(1) == expected.argmax(1))} of {len(samples)}"
        print_row([title, f"{sqnr(expected, actual):.1f}", same, f"{ratio:.2f}"])
    print(f"\nlowbit's file leaves {report.float_arithmetic:.1%} of the arithmetic in float.")


def minilm(name: str, args: argparse.Namespace) -> None:
    """The cosine between mean-pooled embeddings, for each clause of a passage and for the whole."""
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    texts = [PASSAGE, *re.split(r"[,:?]\"? ", PASSAGE)]
    samples = [dict(tokenizer(text, return_tensors="np")) for text in texts]

    def embeddings(model: Path) -> NDArray[Any]:
        means = np.concatenate([out.mean(1) for out in outputs(model, samples, args.threads)])
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    source, target = args.models / f"{name}.f32.onnx", args.output / f"{name}.lowbit.onnx"
    lowbit.quantize_model(source, target, mode="dynamic", threads=args.threads)
    cosines = np.sum(embeddings(source) * embeddings(target), axis=1)
    print_headings([name, "Least cosine", "Mean cosine"])
    print_row([f"{len(texts)} texts", f"{cosines.min():.4f}", f"{cosines.mean():.4f}"])


def fashion(name: str, args: argparse.Namespace) -> None:
    def batches(pixels: NDArray[np.uint8]) -> list[Feeds]:
        return [{"image": scaled(batch)} for batch in np.split(pixels, 50)]

    training, _ = read_split(args.fashion_mnist, "train")
    testing, labels = read_split(args.fashion_mnist, "t10k")
    source = Path(lowbit.__file__).with_name("demo_data") / f"{name}.f32.onnx"
    target = args.output / f"{name}.lowbit.onnx"
    lowbit.quantize_model(source, target, batches(training[:500]), threads=args.threads)
    print_headings([name, f"Accuracy on {len(labels)} images"])
    for title, path in {"float": source, "lowbit": target}.items():
        classes = np.concatenate(outputs(path, batches(testing), args.threads)).argmax(1)
        print_row([title, f"{np.mean(classes == labels):.2%}"])


TABLES = {"resnet18": classifier, "resnet50": classifier, "minilm": minilm, "fashion": fashion}
TABLES |= dict.fromkeys(HARD, classifier)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that prepare_models.py filled")
    parser.add_argument("output", type=Path, help="a folder for the quantized files")
    parser.add_argument("--only", nargs="+", choices=TABLES)
    parser.add_argument("--photographs", type=Path, help="a folder of 1,000 or so JPEG files")
    parser.add_argument("--peer-settings", nargs="*", choices=PEER_SETTINGS)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument(
        "--fashion-mnist", type=Path, default=Path("/usr/share/datasets/fashion-mnist")
    )
    args = parser.parse_args()
    names = args.only or [name for name in TABLES if args.photographs or name not in HARD]
    if not args.photographs and HARD.keys() & names:
        parser.error("the networks that are hard to quantize need --photographs")
    args.output.mkdir(parents=True, exist_ok=True)
    print_setting({"ONNX Runtime": onnxruntime.__version__})
    for name in names:
        TABLES[name](name, args)
        print()


if __name__ == "__main__":
    main()
