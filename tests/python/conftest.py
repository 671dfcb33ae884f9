import os
from pathlib import Path

# Tests send nothing anywhere.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"

import numpy as np
import onnx.parser
import pytest

import lowbit
from lowbit._cli import demo

# Subprocesses import the same package as the tests.
os.environ["PYTHONPATH"] = str(Path(lowbit.__file__).parents[1])


@pytest.fixture(scope="session")
def demo_models(tmp_path_factory):
    """The paths of the demo's model, as "float32" and "int8"."""
    return demo.make_models(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def write_model(tmp_path):
    """Saves a graph given in ONNX's text syntax, and returns the file's path."""

    def write(graph, renames=None):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
        for old, new in (renames or {}).items():
            for value in (*model.graph.input, *model.graph.output):
                value.name = new if value.name == old else value.name
            for names in (field for n in model.graph.node for field in (n.input, n.output)):
                names[:] = [new if name == old else name for name in names]
        path = tmp_path / f"{model.graph.name}.onnx"
        onnx.save(model, path)
        return path

    return write


@pytest.fixture
def adder(write_model):
    return write_model("""
        adder (float[n, 3] a, float[n, 3] b) => (float[n, 3] sum, float[n, 3] relu) {
            sum = Add(a, b)
            relu = Relu(sum)
        }""")


@pytest.fixture
def relu(write_model):
    return write_model("relu (float[batch, 4] x) => (float[batch, 4] y) { y = Relu(x) }")


@pytest.fixture
def split_model(tmp_path):
    """y = x @ diag(1, 2, 3, 4) + 10, in a folder of its own, with an external file a constant."""
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        split (float[n, 4] x) => (float[n, 4] y) { product = MatMul(x, w)  y = Add(product, b) }""")
    path = tmp_path / "split" / "split.onnx"
    (path.parent / "more").mkdir(parents=True)
    for name, location, values in [("w", "w.bin", np.diag([1, 2, 3, 4])), ("b", "more/b", [10])]:
        tensor = onnx.numpy_helper.from_array(np.array(values, np.float32), name)
        (path.parent / location).write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, location)
        tensor.ClearField("raw_data")
        model.graph.initializer.append(tensor)
    path.write_bytes(model.SerializeToString())
    return path
