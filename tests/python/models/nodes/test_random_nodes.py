"""The distributions of the random operators, and what decides their numbers."""

import math

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints
from graph_text import load, parsed

import lowbit

COUNT = 400_000
NOISE = """noise (float[n] x) => (float[n] a, float[n] b) {
    a = RandomNormalLike(x)  b = RandomNormalLike(x) }"""
ZEROS = {"x": np.zeros(9001, f32)}


def drawn(net, output):
    return load(net.model(output), seed=1).run(None, net.feeds)[0]


def assert_counts(counts, chances):
    """Pearson's statistic is within four deviations of its mean."""
    expected = np.sum(counts) * np.asarray(chances)
    freedom = len(expected) - 1
    assert np.sum((counts - expected) ** 2 / expected) < freedom + 4 * math.sqrt(2 * freedom)


def philox(counter, key):
    """Philox4x32-10, as its paper defines it, on integers of 128 and 64 bits."""
    words, keys = [counter >> 32 * i & 0xFFFFFFFF for i in range(4)], [key & 0xFFFFFFFF, key >> 32]
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * words[0], 2**32)
        high1, low1 = divmod(0xCD9E8D57 * words[2], 2**32)
        words = [high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return sum(word << 32 * i for i, word in enumerate(words))


def test_uniform_numbers_are_philoxs_bits():
    assert philox(0, 0) == 0x9B00DBD8_BC57AC4C_E169C58D_6627E8D5  # Its authors' known answer.
    net, seed = Net(), 2**63 + 5
    session = load(net.model(net.RandomUniform(shape=[7], dtype=11)), seed=seed)
    for run in range(2):
        key = philox(run, seed) % 2**64
        bits = [philox(i // 2 + 2**64, key) >> 64 * (i % 2) & 2**64 - 1 for i in range(7)]
        assert session.run(None, {})[0].tolist() == [(each >> 11) / 2**53 for each in bits]


@pytest.mark.parametrize(("code", "dtype"), [(1, f32), (11, np.float64)])
def test_normal_numbers_follow_the_density_into_its_tails(code, dtype):
    net = Net()
    x = drawn(net, net.RandomNormal(shape=[5, COUNT], mean=3.0, scale=0.5, dtype=code))
    assert (x.dtype, x.shape) == (dtype, (5, COUNT))
    x = (x.ravel() - 3) / 0.5
    edges = [-np.inf, *np.linspace(-4.2, 4.2, 57), np.inf]
    assert_counts(np.histogram(x, edges)[0], np.diff([math.erf(e / 2**0.5) / 2 for e in edges]))
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 4 / x.size**0.5


def test_uniform_numbers_fill_their_range_and_leave_out_its_end():
    net = Net()
    x = drawn(net, net.RandomUniform(shape=[COUNT], low=-2.0, high=6.0))
    assert_counts(np.histogram(x, 64, (-2, 6))[0], np.full(64, 1 / 64))
    coarse = drawn(net, net.RandomUniform(shape=[999], low=2.0**24, high=2.0**24 + 4))
    assert set(coarse.tolist()) == {2**24, 2**24 + 2}


@pytest.mark.parametrize(
    ("given", "code", "dtype"), [("f2", 0, "f2"), ("i8", 1, "f4"), ("f4", 10, "f2")]
)
def test_the_type_is_the_inputs_unless_it_is_named(given, code, dtype):
    net = Net()
    x = drawn(
        net, net.RandomNormalLike(np.zeros((30, 40), given), **{"dtype": code} if code else {})
    )
    assert (x.dtype, x.shape) == (dtype, (30, 40))
    assert 0.9 < x.std(dtype=f32) < 1.1


def test_bernoulli():
    net = Net()
    chances = f32([0, 0.01, 0.7, 1])
    x = drawn(net, net.Bernoulli(net.input(np.tile(chances, (COUNT, 1))), dtype=9))
    assert x.dtype == bool
    assert np.all(np.abs(x.mean(0) - chances) <= 4 * np.sqrt(chances * (1 - chances) / COUNT))


def test_multinomial():
    net = Net()
    chances = np.array([[0.1, 0, 0.6, 0.3, 0], [0, 0.5, 0.01, 0.09, 0.4]])
    with np.errstate(divide="ignore"):
        logits = net.input((np.log(chances) + 900).astype(f32))
    x = drawn(net, net.Multinomial(logits, sample_size=COUNT))
    assert (x.dtype, x.shape) == (np.int32, (2, COUNT))
    for row, expected in zip(x, chances, strict=True):
        counts = np.bincount(row, minlength=5)
        assert not counts[expected == 0].any()
        assert_counts(counts[expected > 0], expected[expected > 0])
    net.feeds[logits][1] = -np.inf
    with pytest.raises(lowbit.InvalidArgumentError, match="no finite logit"):
        drawn(net, net.Multinomial(logits))


def test_each_node_and_each_run_has_other_numbers():
    session = load(NOISE, seed=3)
    draws = [*session.run(None, ZEROS), *session.run(None, ZEROS)]
    draws += [load(NOISE, seed=seed).run(None, ZEROS)[0] for seed in (4, None, None)]
    assert np.abs(np.corrcoef(draws) - np.eye(7)).max() < 0.08


def test_a_seed_gives_the_same_runs_whatever_else_differs():
    plain, other = load(NOISE, seed=3), load(NOISE, threads=3, seed=3)
    for _ in range(3):
        other.profile(ZEROS, runs=2)
        assert_same(other.run(["b"], ZEROS)[0], plain.run(None, ZEROS)[1])


def test_a_runs_own_seed_neither_depends_on_other_runs_nor_disturbs_them():
    session, plain, options = load(NOISE, seed=3), load(NOISE, seed=3), lowbit.RunOptions()
    options.seed = 9
    for _ in range(2):
        assert_same(session.run(None, ZEROS, options)[0], load(NOISE, seed=9).run(None, ZEROS)[0])
        assert_same(session.run(None, ZEROS)[0], plain.run(None, ZEROS)[0])
    options.seed = None
    assert_same(session.run(None, ZEROS, options)[0], plain.run(None, ZEROS)[0])


def test_a_nodes_own_seed_overrides_the_sessions():
    graph = NOISE.replace("Like(", "Like<seed = 2.5>(")
    first, second = load(graph, seed=1), load(graph)
    a, b = first.run(None, ZEROS)
    assert_same(a, b)
    assert_same(second.run(None, ZEROS)[0], a)
    assert not np.array_equal(first.run(None, ZEROS)[0], a)


def test_each_iteration_draws_anew():
    graph = """g (int64 n) => (float[n, 4] y) {
        y = Loop(n, ) <body = b (int64 i, bool c) => (c, r) {
            r = RandomUniform<shape = [4]>() }> }"""
    session, feeds = load(graph, seed=0), {"n": np.int64(50)}
    runs = [session.run(None, feeds)[0] for _ in range(2)]
    assert len(np.unique(runs)) == 400
    again = load(graph, seed=0)
    again.run(None, {"n": np.int64(3)})
    assert_same(again.run(None, feeds)[0], runs[1])


def test_a_shape_that_is_drawn_is_planned_in_each_run():
    net = Net()
    count = net.Cast(net.RandomUniform(shape=[1], high=1000.0), to=7)
    session = load(net.model(count, net.ConstantOfShape(net.Add(count, ints(1)))), seed=0)
    runs = [session.run(None, {}) for _ in range(3)]
    assert len({zeros.size for _, zeros in runs}) == 3
    assert all(zeros.size == size + 1 for size, zeros in runs)


@pytest.mark.parametrize("mode", ["weight8", "static"])
def test_the_quantizer_keeps_the_noise_and_counts_it_as_no_error(tmp_path, mode):
    model = parsed(
        """g (float[n, 64] x) => (float[n, 64] y) {
        noise = RandomNormal<shape = [64]>()  product = MatMul(x, w)  y = Add(product, noise) }""",
        15,
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(Net().values(64, 64) / 8, "w"))
    onnx.save(model, tmp_path / "a.onnx")
    samples = [{"x": Net(seed=seed).values(8, 64)} for seed in range(20)]
    report = lowbit.quantize_model(tmp_path / "a.onnx", tmp_path / "b.onnx", samples, mode=mode)
    assert report.quality.sqnr > 30
    session = lowbit.InferenceSession(tmp_path / "b.onnx", threads=1)
    assert not np.array_equal(session.run(None, samples[0]), session.run(None, samples[0]))
