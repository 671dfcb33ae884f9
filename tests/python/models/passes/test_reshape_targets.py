"""A Reshape whose target is computed from sizes, as exporters write it."""

import numpy as np
import pytest
from building import Net, assert_same, ints, s64


def target(net, source, *elements):
    """An int is itself, and a str such as "1" is that size of `source`."""

    def size(axis):
        return net.Unsqueeze(net.Gather(net.Shape(source), s64(axis)), ints(0))

    parts = [size(each) if isinstance(each, str) else ints(each) for each in elements]
    return net.Concat(*parts, axis=0)


@pytest.mark.parametrize("allowzero", [0, 1])
@pytest.mark.parametrize(
    "elements",
    [("0", "1", 2, 3), ("0", "1", -1), ("1", "0", 6), ("0", "2", "1"), (1, "0", "1", "-1")],
)
def test_the_target_follows_each_new_shape(elements, allowzero):
    net = Net()
    x = net.input(net.values(1, 1, 6), ["batch", "length", 6])
    session = net.session(net.Reshape(x, target(net, x, *elements), allowzero=allowzero))
    for shape in (2, 5, 6), (100, 101, 6), (3, 3, 6):
        values = net.values(*shape)
        sizes = [shape[int(each)] if isinstance(each, str) else each for each in elements]
        assert_same(session.run(None, {x: values})[0], values.reshape(sizes))


def test_a_fixed_size_is_not_taken_for_the_inputs():
    net = Net()
    x = net.input(net.values(50, 3, 4), ["a", "b", "c"])
    net.check(net.Reshape(x, target(net, x, 100, "1", -1)))


def test_the_sizes_of_another_tensor_are_its_own():
    net = Net()
    x, other = (net.input(net.values(*shape), [None, None]) for shape in [(2, 6), (3, 4)])
    net.check(net.Reshape(x, target(net, other, "0", "1")))


def test_an_allowed_zero_stays_zero():
    net = Net()
    x = net.input(np.zeros((2, 3, 0), np.float32), ["a", "b", "c"])
    assert net.run(net.Reshape(x, target(net, x, "0", 0), allowzero=1)).shape == (2, 0)
