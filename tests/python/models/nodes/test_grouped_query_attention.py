"""GroupQueryAttention and Microsoft's RotaryEmbedding, against ONNX Runtime."""

import numpy as np
import pytest
from building import Net, assert_same, f32, s8, s32, s64, u8
from ort_peer import MICROSOFT, check, free, peer_results

import lowbit

HEADS, KEY_HEADS, SIZE = 6, 2, 32
INPUTS = [
    *("query", "key", "value", "past_key", "past_value", "last_places", "total"),
    *("cosines", "sines", "positions", "bias", "sinks", "key_scales", "value_scales"),
    *("query_norm", "key_norm", "new_counts"),
]


class Layer(Net):
    """`lengths` count the new tokens too; the past has `room` rows, or just what it needs."""

    def __init__(self, lengths, tokens, room=None, dtype=f32):
        super().__init__()
        batch, self.dtype = len(lengths), dtype
        rows = max(lengths) - tokens if room is None else room
        self.given = {
            "query": self.reals(batch, tokens, HEADS * SIZE),
            "key": self.reals(batch, tokens, KEY_HEADS * SIZE),
            "value": self.reals(batch, tokens, KEY_HEADS * SIZE),
            "past_key": self.reals(batch, KEY_HEADS, rows, SIZE),
            "past_value": self.reals(batch, KEY_HEADS, rows, SIZE),
            "last_places": s32(lengths) - 1,
            "total": s32(max(lengths)),
        }
        self.options = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}

    def reals(self, *shape):
        return self.values(*shape, dtype=self.dtype)

    def rotating(self, pairs=SIZE // 2):
        angles = self.values(320, pairs).astype(self.dtype)
        self.given |= {"cosines": np.cos(angles), "sines": np.sin(angles)}
        self.options["do_rotary"] = 1
        return self

    def packed(self):
        parts = [self.given.pop(name) for name in ("query", "key", "value")]
        self.given["query"] = np.concatenate(parts, 2)
        return self

    def add(self, outputs=3, **options):
        def fed(value):
            return "" if value is None else self.input(value, [None] * value.ndim)

        inputs = [fed(self.given.get(name)) for name in INPUTS]
        while not inputs[-1]:
            inputs.pop()
        options = self.options | options | MICROSOFT
        return self.GroupQueryAttention(*inputs, outputs=outputs, **options)


STEPS = {
    "prompt": ([7, 7], 7, None),
    "padded prompt": ([7, 4], 7, None),
    "prompt with room": ([7], 7, 12),
    "token": ([9, 5], 1, None),
    "token with room": ([9, 5], 1, 12),
    "second prompt": ([300], 40, None),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("is_packed", [False, True])
def test_steps(step, is_packed):
    layer = Layer(*STEPS[step]).rotating()
    if is_packed:
        layer.packed()
    assert check(layer, *layer.add()) == ["GroupQueryAttention"]


@pytest.mark.parametrize("step", ["prompt", "token with room", "second prompt"])
@pytest.mark.parametrize(
    "options",
    [
        {"rotary_interleaved": 1},
        {"do_rotary": 0, "scale": 0.3},
        {"local_window_size": 3},
        {"softcap": 1.5},
        {"smooth_softmax": 1},
        {"causal": 0},
    ],
    ids=str,
)
def test_options(step, options):
    layer = Layer(*STEPS[step]).rotating(pairs=8)
    check(layer, *layer.add(**options))


@pytest.mark.parametrize("step", ["prompt", "token with room", "second prompt"])
@pytest.mark.parametrize("stage", [1, 2])
def test_positions_bias_sinks_and_scores(step, stage):
    lengths, tokens, _ = STEPS[step]
    layer = Layer(*STEPS[step]).rotating()
    layer.given |= {
        "positions": layer.random.integers(0, 300, (len(lengths), tokens), s64),
        "bias": layer.reals(*[(1, HEADS), (len(lengths), 1)][stage - 1], tokens, max(lengths)),
        "sinks": layer.reals(HEADS) * 3,
    }
    outputs = layer.add(4, qk_output=stage, local_window_size=4, softcap=3.0)
    expected = peer_results(layer, *outputs)
    for item, length in enumerate(lengths):
        expected[3][item, ..., length:] = 0  # ONNX Runtime leaves these as they were.
    layer.check(*outputs, expected=expected, tolerance=4e-6)


def test_without_a_past():
    layer = Layer([5, 5], 5)
    del layer.given["past_key"], layer.given["past_value"]
    check(layer, *layer.add())


def test_keys_that_an_earlier_layer_cached():
    layer = Layer([9], 3, room=9).rotating()
    layer.given["key"] = layer.given["value"] = layer.reals(1, 0, KEY_HEADS * SIZE)
    check(layer, *layer.add())


@pytest.mark.parametrize("step", ["prompt", "token with room"])
def test_half_precision(step):
    layer = Layer(*STEPS[step], dtype=np.float16).rotating()
    check(layer, *layer.add(), tolerance=2e-3)


@pytest.mark.parametrize("step", ["prompt", "token with room", "second prompt"])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("spread", ["PER_TENSOR", "PER_CHANNEL"])
def test_quantized_caches(step, bits, spread):
    layer = Layer(*STEPS[step])
    shape = (1,) if spread == "PER_TENSOR" else (1, KEY_HEADS, 1, SIZE)
    for part in ("key", "value"):
        rows = layer.given[f"past_{part}"].shape[:3]
        layer.given[f"past_{part}"] = layer.values(
            *rows, SIZE * bits // 8, dtype=s8 if bits == 8 else u8
        )
        layer.given[f"{part}_scales"] = layer.random.uniform(3, 6, shape).astype(f32) / 2**bits
    outputs = layer.add(k_quant_type=spread, v_quant_type=spread, kv_cache_bit_width=bits)
    check(layer, *outputs)


def test_padded_chunks():
    lengths, counts = [9, 6, 3], [4, 2, 0]
    layer = Layer(lengths, 4, room=12).rotating()
    layer.given |= {"new_counts": s32(counts), "total": s32(12)}
    outputs = layer.add()
    results = layer.session(*outputs).run(None, layer.feeds)
    expected = peer_results(layer, *outputs)
    for item, (length, count) in enumerate(zip(lengths, counts, strict=True)):
        assert_same(results[0][item, :count], expected[0][item, :count], 4e-6)
        for half in (1, 2):
            assert_same(results[half][item, :, :length], expected[half][item, :, :length], 4e-6)


@pytest.mark.parametrize(
    ("length", "tokens", "resident"), [(5, 5, 5), (11, 11, 5), (7, 1, 4), (8, 1, 5), (21, 9, 6)]
)
def test_a_cache_that_evicts(length, tokens, resident):
    layer = Layer([length], tokens, room=6).rotating()
    layer.given["bias"] = layer.reals(1, HEADS, tokens, length)
    outputs = layer.add(sliding_window_cache=1, local_window_size=4)
    expected = peer_results(layer, *outputs)
    for cache in expected[1:]:
        cache[:, :, resident:] = 0
    layer.check(*outputs, expected=expected, tolerance=4e-6)


def test_unused_rows_of_the_past_have_no_effect():
    layer = Layer([9, 5], 1, room=12)
    outputs = layer.add()
    expected = peer_results(layer, *outputs)
    for name in ("past_key", "past_value"):
        layer.given[name][0, :, 8:] = layer.given[name][1, :, 4:] = np.nan
    layer.check(*outputs, expected=expected, tolerance=4e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"last_places": s32([9])}, "10 tokens, but the total sequence length is 9"),
        ({"last_places": s32([-5])}, "a sequence has -4 tokens"),
        ({"last_places": s32([11]), "total": s32(12)}, "10 past tokens, but the cache has 7 rows"),
        ({"last_places": s32([8, 8])}, "2 sequence lengths for a batch of 1"),
        ({"total": s32(1)}, "but there are 2 new tokens"),
        ({"positions": s64([[3, 320]])}, "position 320, but the cosines and sines cover 320"),
        ({"new_counts": s32([3])}, "cannot have 3 new ones"),
        ({"bias": np.zeros((1, 1, 2, 8), f32)}, "9 tokens, but the bias has shape"),
        ({"sinks": np.zeros(2, f32)}, "2 sinks for 6 heads"),
        ({"value": np.zeros((1, 2, 8), f32)}, "the keys and values have shapes"),
        ({"past_value": None}, "must be given together"),
        ({"query_norm": np.ones(SIZE, f32)}, "q_norm_weight"),
    ],
)
def test_bad_inputs(change, message):
    layer = Layer([9], 2).rotating()
    layer.given |= change
    with pytest.raises(lowbit.Error, match=message):
        layer.run(layer.add()[0])


@pytest.mark.parametrize("shape", [(2, 5, 48), (2, 3, 5, 16)])
@pytest.mark.parametrize("positions", [[3], [[4, 0, 1, 9, 2], [1, 2, 3, 4, 5]]])
@pytest.mark.parametrize(
    "options", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 8, "num_heads": 3}], ids=str
)
def test_rotary_embedding(shape, positions, options):
    net = Net()
    angles = net.values(10, options.get("rotary_embedding_dim", 16) // 2)
    inputs = [free(net, *shape), net.input(s64(positions)), np.cos(angles), np.sin(angles)]
    check(net, net.RotaryEmbedding(*inputs, **options, **MICROSOFT))
