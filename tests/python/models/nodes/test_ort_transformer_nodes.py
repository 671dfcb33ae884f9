"""What ONNX Runtime's transformer optimiser writes, against ONNX Runtime."""

import numpy as np
import pytest
from building import Net, f32, s32
from onnx import TensorProto
from ort_peer import MICROSOFT, check, free, run_peer

import lowbit

MASKS = {
    "none": lambda keys: None,
    "ends": lambda keys: s32([keys, 3]),
    "ends and starts": lambda keys: s32([keys, 4, 2, 1]),
    "keys": lambda keys: (np.arange(2 * keys).reshape(2, keys) % 3 != 1).astype(s32),
    "pairs": lambda keys: (np.arange(10 * keys).reshape(2, 5, keys) % 3 != 1).astype(s32),
}


def mask_input(net, form, keys):
    mask = MASKS[form](keys)
    return "" if mask is None else net.input(mask, [None] * mask.ndim)


@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask):
    net = Net()
    inputs = [free(net, 2, 5, 6), net.values(6, 28) / 2, net.values(28), mask_input(net, mask, 5)]
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12], "mask_filter_value": -3.0}
    ran = check(net, net.Attention(*inputs, "", free(net, 2, 2, 5, 5), **options, **MICROSOFT))
    assert "Transpose" not in ran


def test_attention_with_a_past():
    net = Net()
    inputs = [free(net, 2, 5, 8), net.values(8, 24) / 2, net.values(24), mask_input(net, "keys", 8)]
    past = net.input(net.values(2, 2, 2, 3, 4))
    options = {"num_heads": 2, "unidirectional": 1, "scale": 0.3}
    check(net, *net.Attention(*inputs, past, outputs=2, **options, **MICROSOFT))


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
def test_multi_head_attention(mask):
    net = Net()
    inputs = [free(net, 2, 5, 8), free(net, 2, 7, 8), free(net, 2, 7, 12), net.values(28)]
    masks = [mask_input(net, mask, 7), net.values(1, 2, 5, 7)]
    check(net, net.MultiHeadAttention(*inputs, *masks, num_heads=2, **MICROSOFT))


def test_multi_head_attention_with_a_past():
    net = Net()
    inputs = [free(net, 2, 5, 8) for _ in range(3)]
    past = [free(net, 2, 2, 3, 4) for _ in range(2)]
    options = {"num_heads": 2, "unidirectional": 1}
    check(
        net, *net.MultiHeadAttention(*inputs, "", "", "", *past, outputs=3, **options, **MICROSOFT)
    )


def test_multi_head_attention_on_cached_heads():
    net = Net()
    inputs = [free(net, 2, 5, 8), free(net, 2, 2, 7, 4), free(net, 2, 2, 7, 4), net.values(24)]
    check(net, net.MultiHeadAttention(*inputs, num_heads=2, **MICROSOFT))


@pytest.mark.parametrize("packed", [2, 3])
def test_multi_head_attention_on_packed_heads(packed):
    """ONNX Runtime runs these on a GPU only, so they are compared with the plain form."""
    net = Net()
    parts = [net.values(2, 5, 2, 4) for _ in range(3)]
    plain = [net.input(part.reshape(2, 5, 8)) for part in parts]
    inputs = [*plain[: 3 - packed], net.input(np.stack(parts[-packed:], 3))]
    outputs = [net.MultiHeadAttention(*each, num_heads=2, **MICROSOFT) for each in (plain, inputs)]
    np.testing.assert_array_equal(*net.session(*outputs).run(None, net.feeds))


@pytest.mark.parametrize(("op", "vectors"), [("Skip", 1), ("Skip", 3), ("SkipSimplified", 2)])
def test_skip_normalizations(op, vectors):
    net = Net()
    inputs = [free(net, 2, 5, 8), net.values(1, 5, 8), *net.values(vectors, 8)]
    outputs = getattr(net, op + "LayerNormalization")(*inputs, outputs=4, epsilon=0.1, **MICROSOFT)
    check(net, outputs[0], outputs[3])


def test_simplified_layer_normalization():
    net = Net()
    check(net, net.SimplifiedLayerNormalization(free(net, 2, 5, 8), net.values(8), epsilon=0.1))


@pytest.mark.parametrize("has_options", [True, False])
def test_embed_layer_normalization(has_options):
    net = Net()

    def numbers(limit):
        return net.input(net.random.integers(0, limit, (2, 5), s32), ["batch", "length"])

    tables = [net.values(9, 8), net.values(7, 8), net.values(2, 8) if has_options else ""]
    inputs = [numbers(9), numbers(2) if has_options else "", *tables, *net.values(2, 8)]
    if has_options:
        inputs += [net.input(s32([[1, 1, 1, 0, 0], [1] * 5])), numbers(7)]
    check(net, *net.EmbedLayerNormalization(*inputs, outputs=3, **MICROSOFT))


@pytest.mark.parametrize(
    ("op", "biases"), [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1)]
)
def test_gelu(op, biases):
    net = Net()
    product = net.MatMul(free(net, 2, 5, 8), net.values(8, 8))
    assert len(check(net, getattr(net, op)(product, *net.values(biases, 8), **MICROSOFT))) == 2


@pytest.mark.parametrize(
    "flags", [[], ["transA"], ["transB", "transBatchA"], ["transB", "transBatchB"]]
)
def test_fused_matmul(flags):
    net = Net()
    inputs = [free(net, 3, 3, 3, 3) for _ in range(2)]
    check(net, net.FusedMatMul(*inputs, alpha=0.3, **dict.fromkeys(flags, 1), **MICROSOFT))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"do_rotary": 1}, "do_rotary is not supported"),
        ({"qkv_hidden_sizes": [8, 8, 9]}, "24 columns are not"),
        ({"num_heads": 3}, "do not make 3 equal heads"),
    ],
)
def test_bad_attention(attributes, message):
    net = Net()
    y = net.Attention(
        free(net, 2, 5, 8), net.values(8, 24), **{"num_heads": 2} | attributes, **MICROSOFT
    )
    with pytest.raises(lowbit.Error, match=message):
        net.run(y)


@pytest.mark.parametrize("shape", ["static", [None] * 3])
@pytest.mark.parametrize("past", [0, 2])
def test_one_causal_query_sees_every_key(shape, past):
    net = Net()
    inputs = [net.input(net.values(2, length, 8), shape) for length in (1, 5, 5)]
    if past:
        inputs += ["", "", "", *(net.input(net.values(2, 2, past, 4)) for _ in range(2))]
    y = net.MultiHeadAttention(*inputs, num_heads=2, unidirectional=1, outputs=3, **MICROSOFT)
    check(net, y[0])


@pytest.mark.parametrize("mask", [[[0], [1]], [[0]]])
@pytest.mark.parametrize("shape", ["static", [None, None]])
def test_an_attention_mask_of_one_column_hides_nothing(mask, shape):
    net = Net()
    inputs = [free(net, 2, 5, 8), net.values(8, 24) / 2, net.values(24)]
    check(net, net.Attention(*inputs, net.input(s32(mask), shape), num_heads=2, **MICROSOFT))


def test_multi_head_attention_returns_its_scores():
    net = Net()
    inputs = [free(net, 2, 5, 8), free(net, 2, 2, 7, 4), free(net, 2, 2, 7, 4)]
    outputs = net.MultiHeadAttention(*inputs, num_heads=2, outputs=4, **MICROSOFT)
    net.nodes[-1].output[1:3] = ["", ""]
    # ONNX Runtime cannot infer the scores' type.
    model = net.model(outputs[0], outputs[3])
    model.graph.output[1].type.tensor_type.elem_type = TensorProto.FLOAT
    net.check(outputs[0], outputs[3], expected=run_peer(model, net.feeds), tolerance=4e-6)


@pytest.mark.parametrize("beams", [False, True])
@pytest.mark.parametrize("op", ["MultiHeadAttention", "DecoderMaskedMultiHeadAttention"])
def test_a_cache_with_room_for_new_tokens(op, beams):
    net = Net()
    new = [free(net, 4, 1, 8) for _ in range(3)]
    cache = [*(free(net, 4, 2, 6, 4) for _ in range(2)), net.input(s32([3]))]
    sources = net.input(net.random.integers(0, 2 if beams else 1, (2, 2, 6), s32))
    if op == "MultiHeadAttention":
        if not beams:
            sources = net.input(np.zeros((4, 1, 6), s32))
        inputs, options = [*new, net.values(24), "", "", *cache, sources], {}
    else:
        search = [s32([2]), sources] if beams else ["", ""]
        inputs = [*new, "", "", *cache, *search, net.values(24)]
        options = {"past_present_share_buffer": 1}
    check(net, *getattr(net, op)(*inputs, num_heads=2, outputs=3, **options, **MICROSOFT))


def test_decoder_masked_cross_attention():
    net = Net()
    inputs = [free(net, 2, 1, 8), free(net, 2, 2, 7, 4), free(net, 2, 2, 7, 4)]
    y = net.DecoderMaskedMultiHeadAttention(*inputs, num_heads=2, **MICROSOFT)
    check(net, y)


@pytest.mark.parametrize("options", [{}, {"alpha": 1.0}])
def test_quick_gelu(options):
    net = Net()
    assert len(check(net, net.QuickGelu(free(net, 3, 9), **options, **MICROSOFT))) == 1


@pytest.mark.parametrize(
    ("activation", "numbers"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("LeakyRelu", [0.2]),
        ("HardSigmoid", [0.3, 0.4]),
        ("Clip", [-1.0, 0.5]),
    ],
)
@pytest.mark.parametrize("adds", [False, True])
def test_fused_conv(activation, numbers, adds):
    net = Net()
    inputs = [net.image(2, 4, 6, 6), net.values(6, 2, 3, 3) / 4, net.values(6)]
    inputs += [net.image(2, 6, 3, 3)] * adds
    options = {"activation": activation, "group": 2, "pads": [1] * 4, "strides": [2, 2]}
    options |= {"activation_params": numbers} if numbers else {}
    check(net, net.FusedConv(*inputs, **options, **MICROSOFT))


@pytest.mark.parametrize(
    ("activation", "numbers"),
    [
        ("Relu", {}),
        ("Softplus", {}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("Selu", {"alpha": 1.2, "gamma": 0.7}),
        ("ScaledTanh", {"alpha": 1.2, "beta": 0.7}),
        ("ParametricSoftplus", {"alpha": 1.2, "beta": 0.7}),
    ],
)
def test_fused_gemm(activation, numbers):
    net = Net()
    inputs = [free(net, 3, 8), net.values(5, 8), net.values(5)]
    options = {f"activation_{name}": value for name, value in numbers.items()}
    options |= {"activation": activation, "transB": 1, "alpha": 0.5, "beta": 2.0}
    check(net, net.FusedGemm(*inputs, **options, **MICROSOFT))


def test_standard_operators_under_other_names():
    net = Net()
    x = free(net, 2, 3, 4, 4)
    check(
        net,
        net.ExpandDims(x, s32(-2), **MICROSOFT),
        net.GatherND(x, s32([[1, 2], [0, 1]]), **MICROSOFT),
        net.GridSample(x, net.values(2, 3, 3, 2) / f32(2), mode="bilinear", **MICROSOFT),
        net.TransposeMatMul(x, x, transA=1, **MICROSOFT),
        net.Trilu(x, upper=0, **MICROSOFT),
    )
