"""CausalConvWithState."""

import numpy as np
import pytest
from building import Net, assert_same, f32

import lowbit


def streaming(net, weights, **attributes):
    x, past = net.input(f32(0), None), net.input(f32(0), None)
    session = net.session(*net.CausalConvWithState(x, weights, "", past, outputs=2, **attributes))
    return lambda chunk, state: session.run(None, {x: chunk, past: state})


def test_chunks_give_what_the_whole_signal_does():
    net = Net(opset=29)
    signal, weights = net.values(2, 5, 12), net.values(5, 1, 3)
    step, state, results = streaming(net, weights, dilation=2), np.zeros((2, 5, 4), f32), []
    for chunk in np.split(signal, [1, 1, 8], axis=2):
        result, state = step(chunk, state)
        results.append(result)
    padded = np.pad(signal.astype(float), [(0, 0), (0, 0), (4, 0)])
    expected = sum(weights[:, :, tap] * padded[:, :, 2 * tap : 2 * tap + 12] for tap in range(3))
    assert_same(np.concatenate(results, axis=2), expected.astype(f32), 1e-6)
    assert_same(state, signal[:, :, -4:])


@pytest.mark.parametrize(
    ("weights", "history", "attributes", "message"),
    [
        ((5, 1, 3), 3, {}, r"\[2\]"),
        ((5, 2, 3), 2, {}, r"must be \[channels, 1, taps\]"),
        ((5, 1, 3), 2, {"dilation": 0}, "the dilation is 0"),
        ((5, 1, 3), 2, {"activation": "relu"}, "relu"),
    ],
)
def test_faults_are_named(weights, history, attributes, message):
    net = Net(opset=29)
    with pytest.raises(lowbit.Error, match=message):
        step = streaming(net, net.values(*weights), **attributes)
        step(net.values(1, 5, 4), net.values(1, 5, history))
