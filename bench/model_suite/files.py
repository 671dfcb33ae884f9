"""What the files of prepare_models.py are called."""

from pathlib import Path

PEER_SUFFIXES = {
    "onnxruntime": "onnx",
    "openvino": "xml",
    "pytorch": "pt",
    "ncnn": "param",
    "litert": "tflite",
}


def name_of(model: Path) -> str:
    return model.name.split(".")[0]


def form_of(model: Path) -> str:
    return model.name.split(".")[1]


def is_float(model: Path) -> bool:
    return form_of(model).startswith("f32")


def in_form(model: Path, form: str) -> Path:
    return model.with_name(f"{name_of(model)}.{form}.onnx")


def inputs_of(model: Path) -> Path:
    return model.with_name(f"{name_of(model)}.inputs.npz")


def converted(model: Path, peer: str) -> Path:
    """The peer's own file of this model: in float if the model is, and otherwise in int8."""
    precision = "f32" if is_float(model) else "int8"
    return model.parent / "peers" / f"{name_of(model)}.{precision}.{PEER_SUFFIXES[peer]}"


def excuse_for(converted_file: Path) -> Path:
    """The text that says why a conversion wrote no such file."""
    return converted_file.with_name(f"{converted_file.name}.txt")
