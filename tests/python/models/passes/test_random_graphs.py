"""Whatever the passes do to a random graph, it keeps its results."""

import numpy as np
import pytest
from random_graphs import RandomNet, evaluate

SEEDS = range(100)
# Of the largest magnitude so far. It covers float rounding, and nothing near a quantization step.
TOLERANCE = 1e-5


def some_outputs(net):
    """Few, since a value that is an output cannot be fused away."""
    names = [net.made[-1].name, net.made[-2].name, net.pick(net.made[1:]).name]
    return list(dict.fromkeys(names))


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_graphs_that_never_round_keep_every_bit(seed, quantized):
    net = RandomNet(seed, exact=True, quantized=quantized)
    net.check(*some_outputs(net))


def assert_rounds_to(levels, real, scale, zero_point, slack):
    """Either neighbour will do only for a value within `slack` of a tie."""
    limits = np.iinfo(zero_point.dtype)
    ends = (np.rint((real.astype(float) + each) / scale) + zero_point for each in (-slack, slack))
    lowest, highest = (np.clip(end, limits.min, limits.max) for end in ends)
    assert (levels.dtype, levels.shape) == (zero_point.dtype, real.shape)
    np.testing.assert_array_equal(levels, np.clip(levels, lowest, highest))


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_other_graphs_differ_only_next_to_a_tie(seed, quantized):
    """The reference goes on from lowbit's integers, so one allowed step does not spread."""
    net = RandomNet(seed, exact=False, quantized=quantized)
    floats = some_outputs(net)
    outputs = floats + [node.output[0] for node in net.nodes if node.op_type == "QuantizeLinear"]
    actual = dict(zip(outputs, net.session(*outputs).run(None, net.feeds), strict=True))
    known, slack = net.initial_values(), TOLERANCE
    for node in net.nodes:
        if node.op_type == "QuantizeLinear":
            levels = known[node.output[0]] = actual[node.output[0]]
            assert_rounds_to(levels, *(known[name] for name in node.input), slack)
        else:
            evaluate(node, known, net.opset)
            slack = max(slack, TOLERANCE * np.abs(known[node.output[0]]).max())
        for name in set(node.output) & set(floats):
            np.testing.assert_allclose(actual[name], known[name], rtol=0, atol=slack, strict=True)
