"""lowbit.torch.export, checked in ONNX Runtime against the module."""

import onnxruntime
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset
from torch_checks import convolutional, padded_tokens, perceptron, sqnr, tiny_bert

import lowbit
from lowbit.torch import export

pytestmark = [pytest.mark.pytorch, pytest.mark.filterwarnings("ignore")]


def run(path, **feeds):
    results = onnxruntime.InferenceSession(path).run(None, {k: x.numpy() for k, x in feeds.items()})
    return torch.from_numpy(results[0])


def test_a_network_is_calibrated_from_a_data_loader(tmp_path):
    model, path = convolutional().train(), tmp_path / "model.onnx"
    images = torch.randn(40, 3, 16, 16)
    loader = DataLoader(TensorDataset(images, torch.arange(40)), batch_size=4)
    report = export(model, images[:1], path, calibration=loader, mode="static")
    assert (report.mode, len(report.quantized)) == ("static", 3)
    assert model[1].training
    assert list(tmp_path.iterdir()) == [path]
    assert sqnr(run(path, input=images[:7]), model.eval()(images[:7])) > 30


def test_a_transformer_takes_keywords_and_any_length(tmp_path):
    model, path = tiny_bert(), tmp_path / "model.onnx"
    example = dict(reversed(padded_tokens(1, 6).items()))
    samples = ({**padded_tokens(2, length), "labels": None} for length in range(4, 10))
    assert export(model, example, path, samples).mode == "dynamic"
    outputs = lowbit.InferenceSession(path).get_outputs()
    assert [each.name for each in outputs] == ["last_hidden_state", "pooler_output"]
    tokens = padded_tokens(3, 11)
    assert sqnr(run(path, **tokens), model(**tokens)[0]) > 30


def test_an_axis_is_free_if_the_samples_differ_in_it(tmp_path):
    model, path = perceptron(), tmp_path / "model.onnx"
    samples = [torch.randn(1, length, 64).numpy() for length in range(3, 9)]
    export(model, (torch.randn(1, 3, 64),), path, samples, input_names=["x"], mode="weight8")
    x = torch.randn(2, 20, 64)
    assert sqnr(run(path, x=x), model(x)) > 35


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        (
            {"calibration": [torch.zeros(64)]},
            lowbit.InvalidArgumentError,
            "sample 1 has the shapes",
        ),
        ({"calibration": [{"x": 1}]}, lowbit.InvalidArgumentError, "sample 1 has no 'input'"),
        ({"calibration": torch.zeros(3, 64)}, lowbit.InvalidArgumentError, "put it in a list"),
        ({"mode": "static"}, lowbit.InvalidArgumentError, "calibration"),
        ({"bitz": 4}, TypeError, "bitz"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_old_file(tmp_path, settings, error, words):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(error, match=words):
        export(perceptron(), torch.randn(1, 64), path, **settings)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
