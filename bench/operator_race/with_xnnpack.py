"""XNNPACK, through one-operator LiteRT models. Its 8-bit activations are signed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from . import cases
from .cases import Call

Op = schema.BuiltinOperator


@dataclass
class Value:
    """A tensor of a model; of an output, only the type and shape of `data` count."""

    data: np.ndarray
    scales: Sequence[float] = ()
    zero_points: Sequence[int] = ()
    axis: int = 0
    is_4_bit: bool = False
    """Its int8 data is stored as two to a byte."""
    block_size: int = 0
    """If set, the next constant holds the scales of its blocks, and is no input of the operator."""

    def stored(self) -> np.ndarray:
        data = np.frombuffer(self.data.tobytes(), np.uint8)
        return data[::2] & 15 | data[1::2] << 4 if self.is_4_bit else data


def filled(table: object, **fields: object) -> object:
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


def tensor(value: Value, buffer: int) -> object:
    quantization = filled(
        schema.QuantizationParametersT(),
        scale=list(value.scales),
        zeroPoint=list(value.zero_points) or [0] * len(value.scales),
        quantizedDimension=value.axis,
    )
    if value.block_size:
        blocks = {"scales": buffer + 1, "zeroPoints": -1, "blockSize": value.block_size}
        quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
        quantization.details = filled(schema.BlockwiseQuantizationT(), **blocks)
    return filled(
        schema.TensorT(),
        shape=list(value.data.shape),
        type=getattr(
            schema.TensorType, "INT4" if value.is_4_bit else value.data.dtype.name.upper()
        ),
        buffer=buffer,
        quantization=quantization if len(value.scales) or value.block_size else None,
    )


def serialise(op: int, x: Value, constants: Sequence[Value], y: Value, options: object) -> bytes:
    # Buffer 0 is the empty one, for the input and the output.
    tensors = [tensor(value, index) for index, value in enumerate([x, *constants])]
    contents = [constant.stored() for constant in constants]
    last = len(tensors)
    scales = {index + 1 for index, value in enumerate(constants, 1) if value.block_size}
    inputs = [index for index in range(last) if index not in scales]
    operator = filled(schema.OperatorT(), inputs=inputs, outputs=[last])
    if options is not None:
        kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        filled(operator, builtinOptions=options, builtinOptionsType=kind)
    graph = filled(
        schema.SubGraphT(),
        tensors=[*tensors, tensor(y, 0)],
        inputs=[0],
        outputs=[last],
        operators=[operator],
    )
    model = filled(
        schema.ModelT(),
        version=3,
        operatorCodes=[filled(schema.OperatorCodeT(), builtinCode=op, deprecatedBuiltinCode=op)],
        subgraphs=[graph],
        buffers=[filled(schema.BufferT(), data=data) for data in [None, *contents]],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def call(
    op: int,
    x: Value,
    constants: Sequence[Value],
    y: Value,
    options: object = None,
    threads: int = 1,
) -> Call:
    model = serialise(op, x, constants, y, options)
    interpreter = Interpreter(model_content=model, num_threads=threads)
    interpreter.allocate_tensors()
    if not any(node["op_name"] == "DELEGATE" for node in interpreter._get_ops_details()):
        raise RuntimeError(f"LiteRT did not hand operator {op} to XNNPACK")

    def result() -> np.ndarray:
        interpreter.set_tensor(0, x.data)
        interpreter.invoke()
        output = interpreter.get_tensor(len(constants) + 1)
        return output.view(np.uint8) ^ 128 if output.dtype == np.int8 else output

    interpreter.set_tensor(0, x.data)
    return Call("XNNPACK", interpreter.invoke, result)


def signed(data: np.ndarray, scale: float, zero_point: int) -> Value:
    return Value((data ^ 128).view(np.int8), [scale], [zero_point - 128])


def depthwise(x: Value, weights: Value, bias: Value, y: Value) -> Call:
    filters = Value(weights.data.transpose(3, 1, 2, 0), weights.scales, axis=3)
    options = filled(schema.DepthwiseConv2DOptionsT(), strideW=1, strideH=1, depthMultiplier=1)
    return call(Op.DEPTHWISE_CONV_2D, x, [filters, bias], y, options)


def convolve(case: cases.Convolution, x: Value, weights: Value, bias: Value, y: Value) -> Call:
    """With a stride and dilation of 1."""
    if not case.kernel:
        return call(Op.FULLY_CONNECTED, x, [weights, bias], y, schema.FullyConnectedOptionsT())
    if case.is_depthwise:
        return depthwise(x, weights, bias, y)
    options = filled(schema.Conv2DOptionsT(), strideW=1, strideH=1)
    return call(Op.CONV_2D, x, [weights, bias], y, options)


def int8_convolution(case: cases.Int8Convolution) -> Iterator[Call]:
    x = signed(case.x, case.x_scale, case.x_zero_point)
    y = signed(np.zeros(case.output_shape, np.uint8), case.y_scale, case.y_zero_point)
    weights = Value(case.weights, case.weight_scales)
    bias = Value(case.integer_bias, case.weight_scales * case.x_scale)
    yield convolve(case, x, weights, bias, y)


int8_product = int8_convolution


def float_convolution(case: cases.FloatConvolution) -> Iterator[Call]:
    y = Value(np.zeros(case.output_shape, np.float32))
    yield convolve(case, Value(case.x), Value(case.weights), Value(case.bias), y)


def channel_affine(case: cases.ChannelAffine) -> Iterator[Call]:
    # XNNPACK gives a 1x1 depthwise convolution to its kernel for exactly this.
    weights = Value(case.scale.reshape(-1, 1, 1, 1))
    yield depthwise(Value(case.x), weights, Value(case.bias), Value(case.x))


def reduce_sum(case: cases.Sum) -> Iterator[Call]:
    axes, y = Value(np.array(case.axes, np.int32)), Value(case.expected().astype(np.float32))
    yield call(Op.SUM, Value(case.x), [axes], y, filled(schema.ReducerOptionsT(), keepDims=True))


def quantize(case: cases.Quantize) -> Iterator[Call]:
    if case.axis is None:  # It has no activations with parameters per channel.
        y = signed(case.expected(), case.scales.item(), case.zero_points.item())
        yield call(Op.QUANTIZE, Value(case.x), [], y)


def dequantize(case: cases.Dequantize) -> Iterator[Call]:
    if case.axis is None:
        x = signed(case.x, case.scales.item(), case.zero_points.item())
        yield call(Op.DEQUANTIZE, x, [], Value(case.x.astype(np.float32)))
