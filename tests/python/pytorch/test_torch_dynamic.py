"""quantize_dynamic, against the float modules and PyTorch's own quantized ones."""

import copy
import io
import pickle
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.nn.utils import prune, rnn
from torch.utils._pytree import tree_leaves
from torch_checks import compiled, padded_tokens, perceptron, sqnr, tiny_bert

import lowbit
from lowbit.torch import quantize_dynamic

pytestmark = [pytest.mark.pytorch, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

# In dB: some 6 for each bit, less a margin.
LEAST = {4: 17, 8: 36, 16: 60}
any_bits = pytest.mark.parametrize("bits", LEAST)


def check(model, bits, *inputs):
    ours = quantize_dynamic(model, bits=bits)
    assert not list(ours.parameters())
    results = tree_leaves(ours(*inputs)), tree_leaves(model.eval()(*inputs))
    for result, expected in zip(*results, strict=True):
        if expected is None or not expected.is_floating_point():
            torch.testing.assert_close(result, expected)
        else:
            assert result.dtype == expected.dtype
            assert LEAST[bits] < sqnr(result, expected) < 100


@any_bits
@pytest.mark.parametrize("shape", [(75,), (4, 75), (2, 3, 75)])
def test_linear(bits, shape):
    check(nn.Linear(75, 33, bias=len(shape) > 1), bits, torch.randn(shape))


def test_linear_is_the_documented_formula():
    layer, x = nn.Linear(300, 70), torch.randn(300, 9).t() * torch.logspace(-3, 3, 9)[:, None]

    def rounded(rows):
        steps = rows.abs().amax(1, keepdim=True) / 127
        return (rows / steps).round().double() * steps

    ours = quantize_dynamic(layer)
    expected = rounded(x) @ rounded(layer.weight).t() + layer.bias
    assert min(map(sqnr, ours(x), expected)) > 100
    assert sqnr(ours.weight, rounded(layer.weight)) > 100
    assert ours(x[:0]).shape == (0, 70)
    assert ours(x.bfloat16()).dtype == torch.bfloat16


@any_bits
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("is_fancy", [False, True])
def test_recurrent_layers(bits, kind, is_fancy):
    model = kind(21, 35, 2, bias=not is_fancy, batch_first=is_fancy, bidirectional=is_fancy)

    def states(*batch):
        made = torch.randn(2, 4 if is_fancy else 2, *batch, 35)
        return tuple(made) if kind is nn.LSTM else made[0]

    x = torch.randn(4, 6, 21)
    check(model, bits, x)
    check(model, bits, x, states(4 if is_fancy else 6))
    check(model, bits, x[0], states())
    sequences = [torch.randn(length, 21) for length in (3, 7, 1, 5)]
    check(model, bits, rnn.pack_sequence(sequences, enforce_sorted=False), states(4))


@any_bits
@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_cells(bits, kind):
    cell = kind(21, 35, **({"nonlinearity": "relu"} if kind is nn.RNNCell else {}))
    x = torch.randn(5, 21)
    check(cell, bits, x, cell(x))
    check(cell, bits, x[0])


@any_bits
def test_tables(bits):
    indices, offsets = torch.randint(50, (4, 6)), torch.tensor([0, 5, 5, 24])
    check(nn.Embedding(50, 33), bits, indices)
    check(nn.Embedding(50, 32), bits, torch.tensor(7, dtype=torch.int32))
    for mode in ("sum", "mean", "max"):
        bag = nn.EmbeddingBag(50, 32, mode=mode, padding_idx=3, include_last_offset=True)
        check(bag, bits, indices)
        check(bag, bits, indices.flatten(), offsets)
    check(nn.EmbeddingBag(50, 32, mode="sum"), bits, indices.flatten(), offsets, torch.randn(24))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.lstm = nn.Embedding(100, 65), nn.LSTM(65, 64, bidirectional=True)
        self.gru, self.head = nn.GRU(128, 33), nn.Sequential(nn.Linear(33, 64), nn.Linear(64, 9))

    def forward(self, tokens):
        self.lstm.flatten_parameters()
        return self.head(self.gru(self.lstm(self.words(tokens))[0])[0])


@any_bits
def test_the_result_survives_saving_and_copying(bits):
    model, tokens = Tagger(), torch.randint(100, (7, 3))
    ours, file = quantize_dynamic(model, bits=bits), io.BytesIO()
    torch.save(ours.state_dict(), file)
    file.seek(0)
    loaded = quantize_dynamic(Tagger(), bits=bits)
    twin, other = copy.deepcopy(loaded), loaded(tokens)
    loaded.load_state_dict(torch.load(file, weights_only=True))
    for each in (loaded, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        assert torch.equal(each(tokens), ours(tokens))
    assert torch.equal(twin(tokens), other)
    assert b"lowbit.torch._" not in pickle.dumps(ours)
    sizes = [sum(x.nbytes for x in each.state_dict().values()) for each in (ours, model)]
    assert sizes[0] < sizes[1] * (bits + 2) / 32


def one_of_each():
    """With weights that follow from their sizes alone."""
    modules = nn.Linear(32, 8), nn.LSTM(32, 4), nn.GRUCell(32, 4), nn.EmbeddingBag(20, 32)
    for weights in nn.ModuleList(modules).parameters():
        weights.data = torch.arange(weights.numel()).mul(0.7).sin().view(weights.shape) / 4
    return nn.ModuleList(modules).eval()


@any_bits
def test_stored_modules_open(bits):
    # It has `quantize_dynamic(one_of_each(), bits=bits)` and its state, for each number of bits.
    path = Path(__file__).parents[1] / "stored/torch-modules-1.pt"
    pickled, state = torch.load(path, weights_only=False)[bits]
    loaded = quantize_dynamic(one_of_each().apply(forget), bits=bits)
    loaded.load_state_dict(state)
    x = torch.arange(96).cos().view(3, 32)
    for index, given in enumerate([x, x, x, torch.tensor([[3, 19]])]):
        expected = tree_leaves(one_of_each()[index](given))[0]
        for stored in (pickled, loaded):
            assert sqnr(tree_leaves(stored[index](given))[0], expected) > LEAST[bits] - 6


def forget(module):
    for weights in module.parameters(recurse=False):
        nn.init.ones_(weights)


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    ours, x = quantize_dynamic(perceptron()), torch.randn(2, 64)
    before, state = ours(x), ours.state_dict()
    for bad, words in [
        (perceptron().state_dict() | {"0.bias": None, "2.bias": None}, r"Unexpected.*0\.weight"),
        (quantize_dynamic(perceptron(), bits=4).state_dict(), "0.weight_levels is torch.uint8"),
        (state | {"0.weight_scales": state["0.weight_scales"] * torch.nan}, "scale"),
    ]:
        with pytest.raises(RuntimeError, match=words):
            ours.load_state_dict(bad)
        assert torch.equal(ours(x), before)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([{nn.Linear}], {"head.0": 8, "head.1": 8}),
        ([{"head", nn.GRU}, torch.float16], {"gru": 16, "head.0": 16, "head.1": 16}),
        ([None, torch.quint4x2], {"words": 4}),
        ([None, torch.qint8, {nn.LSTM: None}], {"lstm": 8}),
        (
            [{nn.Linear: quantization.float16_dynamic_qconfig, "head.1": None, "lstm": 4}],
            {"lstm": 4, "head.0": 16},
        ),
    ],
)
def test_pytorchs_arguments_choose_the_layers(arguments, expected):
    model = Tagger()
    ours = quantize_dynamic(model, *arguments)
    texts = {name: module.extra_repr() for name, module in ours.named_modules()}
    bits = {k: int(x.split("bits=")[1].split(",")[0]) for k, x in texts.items() if "bits=" in x}
    assert bits == expected
    assert model.training and not ours.training
    assert "bits" not in str(model)
    assert quantize_dynamic(model, *arguments, inplace=True) is model
    assert str(model) == str(ours)


def test_sharing_hooks_and_computed_weights_are_kept():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(64, 64))
    layer.register_forward_hook(lambda _module, _inputs, result: result * 3)
    model = nn.Sequential(layer, layer, prune.l1_unstructured(nn.Linear(64, 8), "weight", 0.5))
    check(model, 8, torch.randn(4, 64))
    ours = quantize_dynamic(model)
    assert ours[0] is ours[1]


def test_what_cannot_be_quantized_stays_with_a_warning():
    model = nn.Sequential(nn.LSTM(8, 16, proj_size=4))
    with pytest.warns(UserWarning, match="0 stays in float.*projections"):
        assert type(quantize_dynamic(model)[0]) is nn.LSTM


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: quantize_dynamic(Tagger(), {"haed"}), "'haed' is neither"),
        (lambda: quantize_dynamic(Tagger(), bits=3), "but not 3"),
        (lambda: quantize_dynamic(Tagger())(torch.tensor([[100]])), "100"),
        (lambda: quantize_dynamic(Tagger())(torch.tensor([[-1]])), "-1"),
        (lambda: quantize_dynamic(nn.GRU(4, 4))(torch.ones(2, 5)), "4 features"),
        (lambda: quantize_dynamic(nn.GRU(4, 4))(torch.ones(2, 4), torch.ones(4)), "the states"),
        (lambda: quantize_dynamic(nn.Linear(4, 4))(torch.ones(4).long()), "float tensor"),
        (lambda: quantize_dynamic(nn.Linear(4, 4)).weight.data.zero_(), "in place"),
        (lambda: torch.jit.trace(quantize_dynamic(nn.Linear(4, 4)), torch.ones(4)), "traced"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(lowbit.Error, match=words):
        call()


def test_pytorchs_transformer_calls_the_quantized_layers():
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).eval()
    x, padding = torch.randn(2, 6, 64), torch.arange(6) > torch.tensor([[5], [3]])
    results = [
        m(x, src_key_padding_mask=padding)[~padding] for m in (quantize_dynamic(model), model)
    ]
    assert 40 < sqnr(*results) < 100


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_is_nearer_to_the_float_model_than_pytorchs():
    for model, x in [
        (tiny_bert(), padded_tokens(2, 9)["input_ids"]),
        (nn.Sequential(nn.LSTM(64, 64, 2)), torch.randn(20, 3, 64)),
    ]:
        ours = quantize_dynamic(model, {nn.Linear, nn.LSTM})
        theirs = quantization.quantize_dynamic(model)
        assert sqnr(ours(x)[0], model(x)[0]) > sqnr(theirs(x)[0], model(x)[0]) + 2


def test_threads_and_compiling_change_no_bit():
    ours, tokens, results = quantize_dynamic(Tagger()), torch.randint(100, (40, 30)), []
    for threads in (1, 3, 2):
        torch.set_num_threads(threads)
        results.append(ours(tokens))
    results.append(compiled(ours)(tokens))
    assert all(torch.equal(each, results[0]) for each in results)
