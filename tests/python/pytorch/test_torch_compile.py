"""torch.compile with float models, against eager PyTorch."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_checks import agrees, compiled, convolutional, padded_tokens, perceptron, sqnr, tiny_bert

import lowbit
from lowbit.torch import explain

pytestmark = pytest.mark.pytorch


def test_a_convolutional_network_is_one_fused_session():
    model = convolutional()
    report = agrees(compiled(model), model, torch.randn(2, 3, 16, 16))
    assert report.sessions == 1
    assert "Conv+BatchNormalization+Relu, f32" in str(report)


def test_a_transformer_takes_any_batch_and_length():
    model = tiny_bert()
    ours = compiled(model, dynamic=True)
    for shape in [(2, 9), (3, 5), (5, 17)]:
        tokens = padded_tokens(*shape)
        torch.testing.assert_close(ours(**tokens)[:2], model(**tokens)[:2], rtol=1e-4, atol=1e-5)
    report = explain(ours, **tokens)
    assert (report.sessions, report.fallbacks) == (1, [])
    assert "Attention" in {node.op for node in report.nodes}


@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_fused_layers_run_in_lowbit(norm_first):
    settings = {"norm_first": norm_first, "activation": "gelu" if norm_first else "relu"}
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, **settings).eval()
    for each in layer.parameters():
        each.add_(torch.randn_like(each) / 10)

    def function(x, padding, future):
        x = layer(x, src_key_padding_mask=padding)
        return layer.self_attn(x, x, x, attn_mask=future)

    padding, future = torch.arange(5) > torch.arange(1, 4)[:, None], torch.ones(5, 5).triu(1).bool()
    agrees(compiled(function), function, torch.randn(3, 5, 32), padding, future)


def test_attention_that_is_written_out_is_one_node():
    def function(x):
        q, k, v = (each.unflatten(2, (2, 8)).transpose(1, 2) for each in x.split(16, -1))
        return (q @ k.transpose(2, 3) / 3).softmax(-1).matmul(v)

    report = agrees(compiled(function), function, torch.randn(2, 5, 48))
    assert {node.op for node in report.nodes} == {"Slice", "Attention"}


def test_what_lowbit_lacks_stays_in_pytorch():
    model = perceptron()

    def function(x):
        return model(torch.special.bessel_j0(x + 1).t().contiguous().t()) * 2

    report = agrees(
        compiled(function),
        function,
        torch.randn(4, 64),
        fallbacks=["aten.special_bessel_j0.default"],
    )
    assert report.sessions == 2
    assert "no ONNX form" in report.fallbacks[0].reason


def test_an_operator_that_is_exported_wrongly_stays_in_pytorch(monkeypatch):
    from lowbit.torch._compiling import lowering

    monkeypatch.setitem(lowering.LOWERINGS, "aten::tanh", lambda self: lowering.op.Sigmoid(self))

    def function(x):
        return (x * 2).tanh().exp()

    report = agrees(compiled(function), function, torch.randn(9), fallbacks=["aten.tanh.default"])
    assert "another result" in report.fallbacks[0].reason


def test_a_first_call_with_zeros_hides_no_fault():
    def function(x):
        return functional.avg_pool2d(x, 2, divisor_override=3)

    ours, x = compiled(function), torch.randn(1, 2, 4, 4)
    ours(x * 0)
    torch.testing.assert_close(ours(x), function(x))


def test_variances_and_even_adaptive_pools_run_in_lowbit():
    def function(x):
        pooled = functional.adaptive_avg_pool2d(x, (2, 3))
        return pooled, x.var(), x.std((1, 3), correction=0, keepdim=True)

    agrees(compiled(function), function, torch.randn(2, 3, 4, 9) + 5)


def test_random_numbers_are_pytorchs_and_are_drawn_once():
    def function(x):
        return functional.dropout(x.exp(), 0.5).sin() + torch.rand(x.shape)

    ours, x = compiled(function), torch.randn(50)
    runs = []
    for each in (ours, function):
        torch.manual_seed(1)
        runs.append([each(x), each(x)])
    torch.testing.assert_close(*runs)


def test_types_are_promoted_as_in_pytorch():
    def function(x, counts):
        return counts / 2, x * counts, counts > 1.5, counts // 3, counts % 3, (counts > 0) + counts

    agrees(compiled(function), function, torch.randn(12), torch.arange(-6, 6, dtype=torch.int32))


def test_bfloat16_is_nearer_to_float32_than_in_pytorch():
    model, x = perceptron().bfloat16(), torch.randn(8, 64).bfloat16()
    ours, theirs = compiled(model)(x), model(x)
    assert ours.dtype == torch.bfloat16
    exact = model.float()(x.float())
    assert sqnr(ours, exact) > sqnr(theirs, exact)


def test_autocast_is_obeyed():
    model, x = perceptron(), torch.randn(8, 64)
    with torch.autocast("cpu"):
        ours, theirs = compiled(model)(x), model(x)
    assert ours.dtype == theirs.dtype
    assert sqnr(ours, theirs) > 40


@pytest.mark.parametrize("index", [10, -1])
def test_an_index_out_of_range_is_pytorchs_error(index):
    model = nn.Embedding(10, 4)
    ours = compiled(model)
    agrees(ours, model, torch.tensor([1, 9]))
    with pytest.raises(IndexError):
        ours(torch.tensor([1, index]))


def test_inputs_are_mutated_and_results_are_views_as_in_pytorch():
    def function(x, y):
        x.add_(y)
        z = x * 2
        return x[1:], z, z.t(), y.clone(), torch.ones(2)

    ours, x, y = compiled(function), torch.randn(3, 4), torch.randn(3, 4)
    for _ in range(2):
        expected = function(same := x.clone(), y)
        results = ours(x, y)
        torch.testing.assert_close((x, *results), (same, *expected), check_stride=True)
        assert results[0].data_ptr() == x[1:].data_ptr()
        assert results[1].data_ptr() == results[2].data_ptr()
        assert results[3].data_ptr() != y.data_ptr()
        results[4].zero_()
    y.resize_(100)


def test_results_keep_pytorchs_strides():
    model = nn.Conv2d(3, 8, 3).to(memory_format=torch.channels_last)

    def function(x):
        return model(x).permute(0, 2, 3, 1).view(-1, 8), model(x)

    x = torch.randn(2, 3, 6, 6)
    torch.testing.assert_close(compiled(function)(x), function(x), check_stride=True)


def test_instances_of_one_class_keep_their_own_weights():
    x, models = torch.randn(4, 64), [perceptron() for _ in range(3)]
    with torch._dynamo.config.patch(error_on_recompile=True):
        for model in models * 2:
            agrees(compiled(model), model, x)
        del models, model
        for _ in range(3):  # These may get the addresses of the last ones.
            gc.collect(0)
            model = perceptron()
            agrees(compiled(model), model, x)


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "one element of data": lambda layer: layer.weight.data[5, 40].add_(1),
    "through NumPy": lambda layer: layer.bias.detach().numpy().fill(1),
    "new data": lambda layer: setattr(layer.weight, "data", torch.randn(128, 64)),
    "new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(torch.randn(128, 64))),
    "loaded": lambda layer: layer.load_state_dict(nn.Linear(64, 128).state_dict()),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_changed_weights_are_noticed(mode):
    with mode():
        model, x = perceptron(), torch.randn(4, 64)
        ours = compiled(model)
        for change in CHANGES.values():
            for _ in range(4):
                before = ours(x)
            change(model[0])
            assert not torch.allclose(model(x), before)
            agrees(ours, model, x)


def test_uncounted_changes_to_a_large_matrix_are_noticed():
    model, x = nn.Linear(2000, 1000), torch.randn(1, 2000)
    ours = compiled(model)
    for place in [(700, 1500), (999, 1999), (700, slice(None)), (slice(None), 1500)]:
        for _ in range(4):  # So that the weights stay packed.
            ours(x)
        model.weight.data[place] = 0.1
        agrees(ours, model, x)


def test_weights_that_keep_changing_are_no_longer_packed(monkeypatch):
    from lowbit.torch._compiling.piece import Piece

    loads, load = [], Piece._load
    monkeypatch.setattr(Piece, "_load", lambda *arguments: loads.append(1) or load(*arguments))
    model, x = perceptron(), torch.randn(4, 64)
    ours = compiled(model)
    for _ in range(20):
        model[0].weight.add_(0.01)
        torch.testing.assert_close(ours(x), model(x))
    assert len(loads) < 8


def test_training_mode_updates_the_running_statistics():
    models = [nn.Sequential(nn.BatchNorm1d(8), nn.Tanh()) for _ in range(2)]
    ours = compiled(models[0])
    for is_training in (True, True, False, True, False):
        x = torch.randn(5, 8) + 3
        torch.testing.assert_close(ours.train(is_training)(x), models[1].train(is_training)(x))
        torch.testing.assert_close(models[0].state_dict(), models[1].state_dict())


def test_gradients_come_from_pytorch_with_a_warning():
    model, x = perceptron(), torch.randn(4, 64)
    ours = compiled(model)
    with torch.enable_grad():
        with pytest.warns(UserWarning, match="no_grad"):
            result = ours(x)
        slopes = [torch.autograd.grad(y.sum(), model[0].weight) for y in (result, model(x))]
        assert {each.reason for each in explain(ours, x).fallbacks} == {"gradients are required"}
    torch.testing.assert_close(*slopes)
    agrees(ours, model, x)


def test_every_thread_count_and_caller_gets_the_same_bits():
    model, x = perceptron(512), torch.randn(64, 512)
    ours, results = compiled(model), []
    for threads in (1, 3, 2):
        torch.set_num_threads(threads)
        results.append(ours(x))
    with ThreadPoolExecutor(3) as pool:
        results += pool.map(torch.no_grad()(ours.__call__), [x] * 6)
    assert all(torch.equal(each, results[0]) for each in results)


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="no option 'fast'") as caught:
        compiled(perceptron(), options={"fast": True})(torch.randn(1, 64))
    assert isinstance(caught.value.inner_exception, lowbit.InvalidArgumentError)
