"""torch.compile with the models that torchao quantizes, against eager PyTorch."""

import pytest
import torch
from torch_checks import compiled, convolutional, perceptron, sqnr
from torchao import quantization
from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig
from torchao.quantization import PerGroup
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

from lowbit.torch import explain

pytestmark = [pytest.mark.pytorch, pytest.mark.filterwarnings("ignore")]

# Rounding the input to 8 bits leaves about 42 dB after two layers.
ROUNDED, SAME = 38, 90
CONFIGS = {
    "int8 dynamic": (quantization.Int8DynamicActivationInt8WeightConfig(), "rows-gemm", SAME),
    "int8": (quantization.Int8WeightOnlyConfig(), "w8-integer", ROUNDED),
    "int4": (PrototypeInt4WeightOnlyConfig(group_size=32), "w4-integer", ROUNDED),
    "intx": (quantization.IntxWeightOnlyConfig(torch.int4, PerGroup(32)), "w4-integer", ROUNDED),
    "intx dynamic": (
        quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)),
        "w4-integer",
        ROUNDED - 3,  # Both sides round.
    ),
}


def products(model, x):
    report = explain(model, x)
    assert not report.fallbacks, report
    return [node for node in report.nodes if node.op.startswith(("Conv", "MatMul", "Gemm"))]


def with_torchao(name, dtype=torch.float32):
    model = perceptron(96).to(dtype)
    quantization.quantize_(model, CONFIGS[name][0])
    return model


@pytest.mark.parametrize("name", CONFIGS)
def test_torchao_runs_on_integer_kernels(name):
    (_, kernel, least), model, x = CONFIGS[name], with_torchao(name), torch.randn(2, 5, 96)
    ours = compiled(model)
    assert sqnr(ours(x), model(x)) > least
    assert [kernel in node.kernel for node in products(ours, x)] == [True, True]
    model.load_state_dict(with_torchao(name).state_dict(), assign=name != "int8")
    assert sqnr(ours(x), model(x)) > least


@pytest.mark.parametrize("name", ["int8", "int4"])
def test_weight_only_layers_can_keep_their_input_in_float(name):
    model, x = with_torchao(name), torch.randn(3, 96)
    assert sqnr(compiled(model, options={"quantize_inputs": False})(x), model(x)) > SAME


def test_bfloat16_with_free_sizes():
    model = with_torchao("int4", torch.bfloat16)
    ours = compiled(model, dynamic=True)
    for rows in (3, 7):
        x = torch.randn(rows, 96).bfloat16()
        assert sqnr(ours(x), model(x)) > ROUNDED - 3
    assert all("w4-integer" in node.kernel for node in products(ours, x))


@pytest.mark.parametrize(
    ("make", "shape", "settings"),
    [
        (convolutional, (2, 3, 16, 16), {}),
        (perceptron, (2, 5, 64), {"reduce_range": True}),
        (perceptron, (2, 5, 64), {"is_dynamic": True}),
    ],
)
def test_pt2e_runs_on_integer_kernels(make, shape, settings):
    x = torch.randn(shape)
    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config(**settings))
    observed = prepare_pt2e(torch.export.export(make(), (x,)).module(), quantizer)
    observed(x / 2)  # So that some values are clipped.
    model = convert_pt2e(observed)
    ours = compiled(model)
    assert sqnr(ours(x), model(x)) > 55
    assert {node.precision for node in products(ours, x)} == {"int8"}
