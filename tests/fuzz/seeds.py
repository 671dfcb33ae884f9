"""Runs the Python tests of models, and saves each model that they load as seeds for the fuzzers.

Usage: seeds.py FOLDER [PYTEST ARGUMENTS]
"""

import hashlib
import shutil
import sys
import weakref
from pathlib import Path
from random import Random

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError

import lowbit

MODEL_TESTS = Path(__file__).parents[1] / "python/models"
MOST_BYTES = 1 << 16
# `kTensorRole` of mutations.h as a protobuf tag, and its values.
ROLE_TAG = b"\xc0\x3e"
FIXED_SHAPE, FREE_SHAPE, NO_RANK = 1, 2, 3
CONVOLUTION, PRODUCT, REDUCTION = range(3)
# Above this, choices.cpp reads a byte as an odd number or type.
MOST_SOUND_BYTE = 238


def role_of(declared):
    tensor_type = declared.type.tensor_type
    if not tensor_type.HasField("shape"):
        return NO_RANK
    is_fixed = all(axis.HasField("dim_value") for axis in tensor_type.shape.dim)
    return FIXED_SHAPE if is_fixed else FREE_SHAPE


def with_feeds_inside(model, feeds):
    graph = model.graph
    for tensor in graph.initializer:
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name)
        )
    for declared in graph.input:
        if declared.name in feeds:
            tensor = onnx.numpy_helper.from_array(np.asarray(feeds[declared.name]), declared.name)
            tensor.MergeFromString(ROLE_TAG + bytes([role_of(declared)]))
            graph.initializer.append(tensor)
    del graph.input[:], graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    return model


def layers_of(model):
    """The sizes of each layer, in the order that operator_fuzzer.cpp reads them."""
    shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
    for node in model.graph.node:
        known = [shapes.get(name, []) for name in node.input]
        if known and node.op_type.endswith("quantizeLinear"):
            shapes[node.output[0]] = known[0]
        given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Conv" and (rank := len(known[1]) - 2) > 0:
            (outputs, inputs, *kernel), groups = known[1], given.get("group", 1)
            pads = given.get("pads", [0, 0] * rank)
            steps = [given.get(name, [1] * rank) for name in ("strides", "dilations")]
            axes = zip(known[0][2:] or [9] * rank, kernel, *steps, pads, pads[rank:], strict=False)
            sizes = [size for axis in axes for size in axis]
            yield [CONVOLUTION, rank, groups, inputs, outputs // groups, 1, *sizes]
        elif node.op_type in ("MatMul", "Gemm") and len(known[1]) == 2:
            yield [PRODUCT, 1, *known[1], *(known[0] or [5])[:1]]
        elif node.op_type.startswith("Reduce"):
            yield [REDUCTION, len(known[0]), *known[0]]


class Recorder:
    """A pytest plugin."""

    def __init__(self, folder):
        self.folder = folder
        self.models = weakref.WeakKeyDictionary()

    def save(self, target, data):
        if len(data) <= MOST_BYTES:
            path = self.folder / target / hashlib.sha1(data).hexdigest()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    def save_run(self, data, feeds):
        try:
            model = with_feeds_inside(onnx.load_from_string(data), feeds)
            layers = list(layers_of(model))
        except (
            DecodeError,
            onnx.checker.ValidationError,
            ArithmeticError,
            LookupError,
            TypeError,
            ValueError,
        ):
            return  # Some tests are of damaged models and wrong feeds.
        self.save("model", model.SerializeToString())
        for layer in layers:
            sizes = bytes(min(max(number, 0), MOST_SOUND_BYTE) for number in layer)
            random = Random(sizes)
            for _ in range(4):
                self.save("operator", sizes + bytes(random.choices(range(MOST_SOUND_BYTE), k=40)))

    def pytest_sessionstart(self):
        for seed in range(500):  # Any bytes are some calls of the builder.
            self.save("builder", bytes(Random(seed).choices(range(MOST_SOUND_BYTE), k=300)))
        load, run = lowbit.InferenceSession.__init__, lowbit.InferenceSession.run

        def recording_load(session, model, *arguments, **options):
            data = model if isinstance(model, bytes) else b""
            if isinstance(model, Path) and model.is_file() and model.stat().st_size <= MOST_BYTES:
                data = model.read_bytes()
            if 0 < len(data) <= MOST_BYTES:
                self.save("reader", data)
                self.models[session] = data
            load(session, model, *arguments, **options)

        def recording_run(session, names, feeds, *arguments, **options):
            if data := self.models.pop(session, None):
                self.save_run(data, feeds)
            return run(session, names, feeds, *arguments, **options)

        lowbit.InferenceSession.__init__ = recording_load
        lowbit.InferenceSession.run = recording_run


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for target in ("reader", "model", "operator", "builder"):
        shutil.rmtree(folder / target, ignore_errors=True)
    sys.exit(pytest.main(["-q", *(sys.argv[2:] or [str(MODEL_TESTS)])], [Recorder(folder)]))
