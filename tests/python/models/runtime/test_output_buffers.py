"""Outputs in the caller's arrays, and state that passes from one run to the next."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ints

import lowbit


def test_every_kind_of_output_reaches_its_buffer():
    net = Net()
    x = net.image(2, 3)
    y = net.Relu(x)
    views = [net.Reshape(y, ints(-1)), net.Identity(y), net.Identity(x), net.Flatten(x, axis=0)]
    names = [y, *views, net.Shape(x), net.Identity(f32(7)), net.Add(y, y)]
    session, expected = net.session(*names), net.reference(*names)
    for given in [names, names[:1], names[1:]]:
        out = {n: np.zeros_like(e) for n, e in zip(names, expected, strict=True) if n in given}
        results = session.run(None, net.feeds, out=out)
        for name, result, wanted in zip(names, results, expected, strict=True):
            assert_same(result, wanted)
            shared = [key for key, array in out.items() if np.shares_memory(result, array)]
            assert shared == ([name] if name in out else [])


def test_a_buffer_is_filled_even_if_it_is_not_returned_and_is_forgotten_after_the_run():
    net = Net()
    x = net.image(2, 3)
    y, z = net.Relu(x), net.Add(x, x)
    session, buffer = net.session(y, z), np.zeros((2, 3), f32)
    session.run([y], net.feeds, out={z: buffer})
    session.run(None, {x: net.values(2, 3)})
    assert_same(buffer, net.feeds[x] * 2)


def test_a_cache_grows_between_two_blocks_of_memory():
    net = Net()
    past = net.input(np.zeros((2, 0, 4), f32), [2, "length", 4])
    token = net.input(net.values(2, 1, 4))
    present = net.Concat(past, token, axis=1)
    session, blocks = net.session(present), np.empty((2, 2 * 6 * 4), f32)
    cache, tokens = net.feeds[past], net.values(2, 6, 4)
    for step in range(6):
        room = blocks[step % 2, : 8 * (step + 1)].reshape(2, step + 1, 4)
        feeds = {past: cache, token: tokens[:, step : step + 1]}
        (cache,) = session.run(None, feeds, out={present: room})
        assert cache.ctypes.data == blocks[step % 2].ctypes.data
    assert_same(cache, tokens)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("buffers", "message"),
    [
        (lambda x, b: {"n0_0": np.zeros((3, 2), f32)}, r"shape \[3, 2\], but the output has"),
        (lambda x, b: {"n0_0": np.zeros((2, 3))}, "has type f64, but the output has f32"),
        (lambda x, b: {"n0_0": np.zeros((3, 2), f32).T}, "is not contiguous"),
        (lambda x, b: {"n0_0": read_only(b)}, "must be a writable"),
        (lambda x, b: {"n0_0": b.astype(">f4")}, "must be a writable"),
        (lambda x, b: {"n0_0": b.tolist()}, "must be a writable"),
        (lambda x, b: {"n0_0": x}, 'overlaps input "x0"'),
        (lambda x, b: {"n0_0": b, "n1_0": b}, 'overlaps that for output "n0_0"'),
        (lambda x, b: {"other": b}, 'no output "other"'),
        (lambda x, b: [b], "out must be a dict"),
    ],
)
def test_a_bad_buffer_is_refused(buffers, message):
    net = Net()
    x = net.image(2, 3)
    session, data = net.session(net.Relu(x), net.Add(x, x)), net.feeds[x].copy()
    with pytest.raises(lowbit.InvalidArgumentError, match=message):
        session.run(None, net.feeds, out=buffers(net.feeds[x], np.zeros((2, 3), f32)))
    assert_same(session.run(None, net.feeds)[1], data * 2)
