"""ONNX Runtime: one-node models with bound buffers, in the layouts it uses inside a network."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from onnx import helper, numpy_helper

from lowbit import _onnxruntime

from . import cases
from .cases import Call

BLOCKED = "com.microsoft.nchwc"
OPSETS = {"": 17, "com.microsoft": 1, BLOCKED: 1}
INT8 = {"domain": "com.microsoft", "output_type": np.uint8}


def call(
    op: str,
    x: np.ndarray,
    constants: Sequence[np.ndarray] = (),
    *,
    output_type: type = np.float32,
    restore: Callable[[np.ndarray], np.ndarray] = np.asarray,
    settings: Mapping[str, str] | None = None,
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
    session = _onnxruntime.session(model.SerializeToString(), threads=1, settings=settings)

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


channels_first = partial(np.moveaxis, source=-1, destination=1)
channels_last = partial(np.moveaxis, source=1, destination=-1)


def window(case: cases.Convolution) -> dict[str, object]:
    sizes = {"strides": case.strides, "dilations": case.dilations, "pads": case.padding * 2}
    return {"group": case.groups, **sizes}


def int8_convolution(case: cases.Int8Convolution, **options: object) -> Iterator[Call]:
    constants = [
        *(np.float32(case.x_scale), np.uint8(case.x_zero_point)),
        *(channels_first(case.weights), case.weight_scales, np.int8(0)),
        *(np.float32(case.y_scale), np.uint8(case.y_zero_point)),
        case.integer_bias,
    ]
    yield call("QLinearConv", case.x, constants, channels_last=1, **window(case), **INT8, **options)


def int8_product(case: cases.Int8Product, **options: object) -> Iterator[Call]:
    constants = [
        *(np.float32(case.x_scale), np.uint8(case.x_zero_point)),
        *(case.weights.T, case.weight_scales, np.zeros(case.outputs, np.int8)),
        case.integer_bias,
        *(np.float32(case.y_scale), np.uint8(case.y_zero_point)),
    ]
    yield call("QGemm", case.x, constants, **INT8, **options)


def blocked_depthwise(case: cases.ImageCase, weights: np.ndarray, **attributes: object) -> Call:
    """In the layout of channel blocks, into which ONNX Runtime's own operators put the data."""

    def blocked(image: np.ndarray) -> np.ndarray:
        return call("ReorderInput", image, domain=BLOCKED, channels_last=1).result()

    def restore(y: np.ndarray) -> np.ndarray:
        return call(
            "ReorderOutput", y, domain=BLOCKED, channels=case.channels, channels_last=1
        ).result()

    filters = blocked(weights.transpose(3, 1, 2, 0)).swapaxes(0, 1)
    constants = [filters, case.bias]
    return call("Conv", blocked(case.x), constants, restore=restore, domain=BLOCKED, **attributes)


def float_convolution(case: cases.FloatConvolution) -> Iterator[Call]:
    if case.is_depthwise and len(case.kernel) == 2 and case.channels % 16 == 0:
        yield blocked_depthwise(case, case.weights, **window(case))
    else:
        constants = [channels_first(case.weights), case.bias]
        yield call("Conv", channels_first(case.x), constants, restore=channels_last, **window(case))


def float_product(case: cases.FloatProduct) -> Iterator[Call]:
    yield call("Gemm", case.x, [case.weights.T, case.bias])


def channel_affine(case: cases.ChannelAffine) -> Iterator[Call]:
    yield blocked_depthwise(case, case.scale.reshape(-1, 1, 1, 1), group=case.channels)
    constants = [case.scale, case.bias, np.zeros_like(case.bias), np.ones_like(case.bias)]
    yield call(
        "BatchNormalization", channels_first(case.x), constants, restore=channels_last, epsilon=0.0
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
