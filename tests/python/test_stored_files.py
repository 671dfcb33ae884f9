"""What users have stored must open in every later release.

The files in stored/ are named for the release that wrote them, or for the version of their format.
Never write them again: add others for a new format.
"""

import json
import pickle
import pickletools
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import lowbit
from lowbit import QuantizedTensor, QuantParams
from lowbit._cli import main

STORED = Path(__file__).with_name("stored")


def options():
    result = lowbit.SessionOptions(
        intra_op_num_threads=2,
        memory_limit=1 << 26,
        execution_mode=lowbit.ExecutionMode.ORT_PARALLEL,
    )
    result.add_session_config_entry("key", "value")
    return result


def values():
    """Those that `==` compares."""
    return [
        options(),
        lowbit.GraphOptimizationLevel.ORT_ENABLE_BASIC,
        lowbit.Encoding(np.uint8, 0.5, 3),
        QuantParams.per_tensor(0.25, 3),
        QuantParams.per_channel([0.5, 2], [1, -1], 1),
        QuantParams.per_block([0.5, 2], [1, -1], 0, 4),
        lowbit.NodeArg("x", "tensor(float)", ["n", 4]),
        lowbit.NodeReport("first", "Conv+Relu", "int8", "gemm-avx2", (1, 4), 8.0, 0.5),
        lowbit.ModelMetadata("maker", "org.example", "text", 7, "g", "more", {"key": "value"}),
        lowbit.CpuInfo("A processor", "avx2", ("scalar", "avx2"), 2),
        lowbit.QuantizationReport("static", ("a",), ("b",), lowbit.Quality(5, 30, 1, None), 9, 4),
    ]


def contents(session):
    """What 0.1.0.pickle holds, with a session of the fixture `split_model`."""
    integers = np.array([[3, 1], [-1, -2]], np.int8)
    return {
        "session": session,
        "values": values(),
        "tensor": QuantizedTensor(integers, QuantParams.per_channel([0.5, 2], [1, -1], 1)),
        "packed": lowbit.quantize_per_tensor([1, -4, 3.5], 0.5, 0, "int4"),
        "errors": [lowbit.FileError("no file"), lowbit.BudgetError("no budget")],
    }


@pytest.fixture(params=["0.1.0", "session-2", "session-3", "session-4", "today"])
def pickled(request, split_model):
    if request.param == "today":
        return pickle.dumps(contents(lowbit.InferenceSession(split_model, options())), protocol=3)
    return (STORED / f"{request.param}.pickle").read_bytes()


def test_a_pickle_opens(pickled):
    loaded = pickle.loads(pickled)
    (y,) = loaded["session"].run(None, {"x": np.ones((1, 4), np.float32)})
    assert y.tolist() == [[11, 12, 13, 14]]
    assert loaded["session"].get_session_options() == options()
    assert loaded["values"] == values()
    assert loaded["tensor"].dequantize().tolist() == [[1, 4], [-1, -2]]
    assert (loaded["packed"].dtype, loaded["packed"].dequantize().tolist()) == (
        "int4",
        [1, -4, 3.5],
    )
    assert list(map(repr, loaded["errors"])) == ["FileError('no file')", "BudgetError('no budget')"]


def test_a_pickle_names_nothing_private(pickled):
    texts = {text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)}
    named = {text for text in texts if text.startswith("lowbit")}
    assert "lowbit InferenceSession" in named
    assert named <= {f"lowbit {name}" for name in lowbit.__all__}
    assert not [text for text in texts if re.match("_[a-z]", text)]


def built_session():
    """What built-4.pickle holds."""
    g = lowbit.GraphBuilder()
    x = g.input("x", np.float32, ["rows", 2])
    weights = lowbit.quantize_per_tensor([[1, -4], [3.5, 2]], 0.5, 0, "int4")
    y = g.clamp(g.matmul(x, weights, quantize_input=False), min=-1)
    g.output("y", g.onnx("CumSum", [y, 1], reverse=1)[0])
    return g.build()


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_pickle_of_a_built_session_opens(is_stored):
    pickled = (
        (STORED / "built-4.pickle").read_bytes() if is_stored else pickle.dumps(built_session())
    )
    (y,) = pickle.loads(pickled).run(None, {"x": np.float32([[1, 1], [0, 2]])})
    assert y.tolist() == [[3.5, -1], [11, 4]]


@pytest.fixture
def compare_with_record(tmp_path, capsys):
    """The source has nameless nodes and a normalisation to fold, on which the record depends."""

    def run(change):
        model = onnx.load(STORED / "0.1.0.equalized.onnx")
        (record,) = model.metadata_props
        assert record.key == "lowbit.equalization"
        record.value = change(record.value)
        onnx.save(model, tmp_path / "q.onnx")
        np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(4, 2, 6, 6)))
        paths = STORED / "0.1.0.float.onnx", tmp_path / "q.onnx", "--data", tmp_path / "x.npy"
        assert main(["compare", *map(str, paths), "--json", "--threads", "1"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_the_record_of_equalization_is_read(compare_with_record):
    result = compare_with_record(str)
    assert result["unmatched"] == []
    assert [layer["name"] for layer in result["layers"]] == ["x", "Conv_c", "Conv_y"]
    assert min(float(layer["own_sqnr"]) for layer in result["layers"]) > 33


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda text: "[]", id="empty"),
        pytest.param(lambda text: text[:-3], id="cut"),
        pytest.param(lambda text: "[" * 100_000, id="deep"),
        pytest.param(lambda text: text.replace("Conv", "Other"), id="names"),
        pytest.param(lambda text: text.replace("]]]", f",{10**400}]]]"), id="huge"),
    ],
)
def test_a_record_that_does_not_fit_is_passed_over(compare_with_record, change):
    (layer,) = compare_with_record(change)["unmatched"]
    assert layer["reason"] == "the quantized model rescales its channels"
