"""RNN, GRU and LSTM, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from building import Net, assert_same, f32, s32

import lowbit

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def arguments(net, op, directions=1, time=5, batch=3, inputs=7, hidden=19):
    """Every input that the operator takes, in order."""
    gates = GATES[op] * hidden
    lengths = net.random.integers(1, time + 1, batch).astype(s32)
    states = [net.values(directions, batch, hidden) for _ in range(1 + (op == "LSTM"))]
    return [
        net.values(time, batch, inputs),
        net.values(directions, gates, inputs) / f32(inputs**0.5),
        net.values(directions, gates, hidden) / f32(hidden**0.5),
        net.values(directions, 2 * gates),
        lengths,
        *states,
        *([net.values(directions, 3 * hidden)] if op == "LSTM" else []),
    ]


def add(net, op, values, **attributes):
    """The weights are constants, and the rest is fed."""
    inputs = [
        "" if value is None else value if index in (1, 2, 3, 7) else net.input(value)
        for index, value in enumerate(values)
    ]
    attributes = {"hidden_size": values[2].shape[-1]} | attributes
    return getattr(net, op)(*inputs, outputs=2 + (op == "LSTM"), **attributes)


def from_onnxruntime(op, values, **attributes):
    net = Net()
    model = net.model(*add(net, op, values, **attributes)).SerializeToString()
    return onnxruntime.InferenceSession(model).run(None, net.feeds)


def check(op, values, tolerance=1e-5, **attributes):
    net = Net()
    expected = from_onnxruntime(op, values, **attributes)
    net.check(*add(net, op, values, **attributes), expected=expected, tolerance=tolerance)
    net = Net()
    doubles = [v.astype(float) if v is not None and v.dtype == f32 else v for v in values]
    expected = [result.astype(float) for result in expected]
    net.check(*add(net, op, doubles, **attributes), expected=expected, tolerance=tolerance)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op", GATES)
def test_each_optional_input(op, direction):
    values = arguments(Net(), op, directions=1 + (direction == "bidirectional"))
    check(op, values, direction=direction)
    for kept in range(2, len(values)):
        some = [value if i < 3 or i == kept else None for i, value in enumerate(values)]
        check(op, some, direction=direction)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"clip": 0.5}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {"clip": 0.5}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu"]}),
        ("GRU", {"activations": ["Softsign", "Softplus"]}),
        ("GRU", {"activations": ["Sigmoid", "Elu"], "activation_alpha": [0.7]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 1.5],
                "activation_beta": [0.4, 0.6],
            },
        ),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "ThresholdedRelu", "Affine"],
                "activation_alpha": [0.2, 0.5],
                "activation_beta": [0.1],
            },
        ),
    ],
)
def test_attributes(op, attributes):
    check(op, arguments(Net(), op), **attributes)


@pytest.mark.parametrize("op", GATES)
def test_sizes_that_use_threads(op):
    check(op, arguments(Net(), op, time=4, batch=70, inputs=33, hidden=130))


@pytest.mark.parametrize("op", GATES)
def test_batch_first_layout(op):
    net = Net()
    values = arguments(net, op, directions=2)
    sequence, *states = from_onnxruntime(op, values, direction="bidirectional")
    expected = [sequence.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    values = [value.swapaxes(0, 1) if i in (0, 5, 6) else value for i, value in enumerate(values)]
    outputs = add(net, op, values, direction="bidirectional", layout=1)
    net.check(*outputs, expected=expected, tolerance=1e-5)


def test_halves_are_rounded_once():
    net = Net()
    halves = [v if v.dtype == s32 else v.astype(np.float16) for v in arguments(net, "LSTM")]
    singles = [v if v.dtype == s32 else v.astype(f32) for v in halves]
    expected = [result.astype(np.float16) for result in from_onnxruntime("LSTM", singles)]
    net.check(*add(net, "LSTM", halves), expected=expected, tolerance=2**-10)


@pytest.mark.parametrize(("time", "batch"), [(0, 3), (5, 0), (5, 3)])
def test_no_steps_leave_the_initial_state(time, batch):
    net = Net()
    values = arguments(net, "GRU", batch=batch)
    values[0], values[4] = values[0][:time], np.zeros(batch, s32)
    sequence, state = net.session(*add(net, "GRU", values)).run(None, net.feeds)
    assert_same(sequence, np.zeros((time, 1, batch, 19), f32))
    assert_same(state, values[5])


@pytest.mark.parametrize(
    ("index", "change", "attributes", "message"),
    [
        (0, lambda x: x[..., 1:], {}, "last axis to be 7"),
        (0, lambda x: x[0], {}, "must have rank 3"),
        (0, lambda x: x.astype(float), {}, "f64"),
        (1, lambda w: w[:, 1:], {}, r"W has shape \[1, 75, 7\], but must have \[1, 76, 7\]"),
        (2, lambda r: r, {"hidden_size": 18}, "R has shape"),
        (2, lambda r: r, {"direction": "bidirectional"}, "R has shape"),
        (2, lambda r: r, {"direction": "sideways"}, "sideways"),
        (2, lambda r: r, {"activations": ["Tanh"]}, "1 activations, but needs 3"),
        (2, lambda r: r, {"activations": ["Cos"] * 3}, 'the activation "Cos"'),
        (2, lambda r: r, {"clip": -1.0}, "must be positive"),
        (3, lambda b: b[:, :76], {}, "B has shape"),
        (4, lambda n: n + 5, {}, "but the input has 5 steps"),
        (4, lambda n: -n, {}, "a sequence has length -"),
        (4, lambda n: n[1:], {}, "the list of lengths has shape"),
        (6, lambda c: c[:, 1:], {}, "an initial state has shape"),
        (7, lambda p: p[:, 1:], {}, "P has shape"),
    ],
)
def test_faults_are_named(index, change, attributes, message):
    net = Net()
    values = arguments(net, "LSTM")
    values[index] = change(values[index])
    with pytest.raises(lowbit.Error, match=message):
        net.run(add(net, "LSTM", values, **attributes)[0])
