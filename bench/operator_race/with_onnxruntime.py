"""ONNX Runtime: one-node models with bound buffers, in the layouts it uses inside a network."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from onnx import helper, numpy_helper

from lowbit import _onnxruntime

from . import cases
from .cases import Call

BLOCKED = "com.microsoft.nchwc"
OPSETS = {"": 17, "com.microsoft": 1, BLOCKED: 1}


def call(
    op: str,
    x: np.ndarray,
    constants: Sequence[np.ndarray] = (),
    *,
    output_type: type = np.float32,
    restore: Callable[[np.ndarray], np.ndarray] = np.asarray,
    **attributes: object,
) -> Call:
    def value(name: str, dtype: type, shape: Sequence[int] | None) -> object:
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )

    weights = [numpy_helper.from_array(np.asarray(c), f"c{i}") for i, c in enumerate(constants)]
    node = helper.make_node(op, ["x", *(weight.name for weight in weights)], ["y"], **attributes)
    graph = helper.make_graph(
        [node], op, [value("x", x.dtype, x.shape)], [value("y", output_type, None)], weights
    )
    opsets = [helper.make_opsetid(*entry) for entry in OPSETS.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    session = _onnxruntime.session(model.SerializeToString(), threads=1)

    from_numpy = _onnxruntime.module().OrtValue.ortvalue_from_numpy
    x = cases.aligned(x)
    y = cases.aligned(np.zeros_like(session.run(None, {"x": x})[0]))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", from_numpy(x))
    binding.bind_ortvalue_output("y", from_numpy(y))
    run = partial(session.run_with_iobinding, binding)

    def result(_keep_alive: np.ndarray = x) -> np.ndarray:
        run()
        return restore(y)

    return Call("ONNX Runtime", run, result)


def channels_first(array: np.ndarray) -> np.ndarray:
    return array.transpose(0, 3, 1, 2)


def int8_convolution(case: cases.Int8Convolution) -> Iterator[Call]:
    constants = [
        *(np.float32(case.x_scale), np.uint8(case.x_zero_point)),
        *(channels_first(case.weights), case.weight_scales, np.int8(0)),
        *(np.float32(case.y_scale), np.uint8(case.y_zero_point)),
        case.integer_bias,
    ]
    window = {"channels_last": 1, "group": case.groups, "pads": [1] * 4}
    yield call(
        "QLinearConv", case.x, constants, output_type=np.uint8, domain="com.microsoft", **window
    )


def blocked_depthwise(case: cases.ImageCase, weights: np.ndarray) -> Call:
    """In the layout of channel blocks, into which ONNX Runtime's own operators put the data."""

    def blocked(image: np.ndarray) -> np.ndarray:
        return call("ReorderInput", image, domain=BLOCKED, channels_last=1).result()

    def restore(y: np.ndarray) -> np.ndarray:
        return call(
            "ReorderOutput", y, domain=BLOCKED, channels=case.channels, channels_last=1
        ).result()

    filters = blocked(weights.transpose(3, 1, 2, 0)).swapaxes(0, 1)
    window = {"group": case.channels, "pads": [weights.shape[1] // 2] * 4}
    return call(
        "Conv", blocked(case.x), [filters, case.bias], restore=restore, domain=BLOCKED, **window
    )


def float_depthwise(case: cases.FloatDepthwise) -> Iterator[Call]:
    yield blocked_depthwise(case, case.weights)


def channel_affine(case: cases.ChannelAffine) -> Iterator[Call]:
    yield blocked_depthwise(case, case.scale.reshape(-1, 1, 1, 1))
    constants = [case.scale, case.bias, np.zeros_like(case.bias), np.ones_like(case.bias)]
    restore = partial(np.moveaxis, source=1, destination=3)
    yield call(
        "BatchNormalization", channels_first(case.x), constants, restore=restore, epsilon=0.0
    )


def reduce_sum(case: cases.Sum) -> Iterator[Call]:
    yield call("ReduceSum", case.x, [np.array(case.axes)])


def convert(op: str, case: cases.Conversion, output_type: type) -> Call:
    constants = [case.scales.squeeze(), case.zero_points.squeeze()]
    return call(op, case.x, constants, output_type=output_type, axis=case.axis or 0)


def quantize(case: cases.Quantize) -> Iterator[Call]:
    yield convert("QuantizeLinear", case, np.uint8)


def dequantize(case: cases.Dequantize) -> Iterator[Call]:
    yield convert("DequantizeLinear", case, np.float32)
