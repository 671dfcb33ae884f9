"""What the nodes that compute an output say about its scores."""

from dataclasses import dataclass
from pathlib import Path

from .._files import is_tflite, naming

_KEEPS_VALUES = {
    *("Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"),
    *("DequantizeLinear", "QuantizeLinear"),
}
_GIVES_PROBABILITIES = {"Sigmoid", "Softmax", "QLinearSigmoid", "QLinearSoftmax"}
_GIVES_LOGITS = {
    *("Conv", "ConvInteger", "FusedConv", "QLinearConv", "Gemm", "FusedGemm", "QGemm"),
    *("MatMul", "MatMulInteger", "MatMulNBits", "FusedMatMul", "QLinearMatMul"),
}


@dataclass(frozen=True)
class Ending:
    is_logits: bool = False
    certainty: float | None = None
    """After a softmax or a sigmoid, the score of a probability of 1, such as 100 for percent."""


def ending_of(model: Path, output: str) -> Ending:
    if is_tflite(model):
        return Ending()
    import onnx
    from google.protobuf.message import DecodeError

    try:
        with naming(model):
            graph = onnx.load_from_string(model.read_bytes()).graph
    except DecodeError:
        return Ending()
    producers = {name: node for node in graph.node for name in node.output}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    constants = {
        n: node.attribute[0] for n, node in producers.items() if node.op_type == "Constant"
    }

    def number(name: str) -> float | None:
        if name in constants and constants[name].name == "value_float":
            return float(constants[name].f)
        tensor = constants[name].t if name in constants else tensors.get(name)
        if tensor is None or not tensor.data_type or tensor.external_data or {*tensor.dims} - {1}:
            return None
        return float(onnx.numpy_helper.to_array(tensor).item())

    factor, is_proportional = 1.0, True
    while (node := producers.pop(output, None)) is not None:
        kind, operands = node.op_type, list(node.input)
        if kind in _GIVES_LOGITS:
            return Ending(is_logits=True)
        if kind in _GIVES_PROBABILITIES:
            return Ending(certainty=factor if is_proportional and factor > 0 else None)
        if kind in ("Add", "Mul", "Sum"):
            operands.sort(key=lambda name: name in tensors or name in constants)
        if kind in ("Mul", "Div") and (value := number(operands[1])):
            factor *= value if kind == "Mul" else 1 / value
        elif kind in ("Add", "Mul", "Sum"):  # A bias, or the scales of an integer product.
            is_proportional = False
        elif kind not in _KEEPS_VALUES:
            break
        output = operands[0]
    return Ending()
