"""More bits for an input that 8 do not serve, as when rare peaks leave the rest a few levels.

What rounding leaves over is rounded again, with a finer scale. The layer multiplies both bytes by
the same integer weights, and adds the results. So it takes twice the time, and no more room.
"""

from collections.abc import Mapping, Sequence

from onnx import NodeProto, helper

from ..._onnx.graph import Graph
from ..._params import Encoding
from ..judge import Judge
from ..options import Budget
from ..report import Progress, tracked
from ..samples import Samples
from .qdq import Writer
from .widening import ENOUGH, TRIAL_SAMPLES, Rounding

# The second byte has so many levels for one of the first.
_FINER = 128
# With bits to spare, the range is so many times wider than the samples ask for.
_HEADROOM = 2


def inputs_to_extend(
    graph: Graph,
    readers: Mapping[str, Sequence[NodeProto]],
    encodings: Mapping[str, Encoding],
    samples: Samples,
    progress: Progress,
) -> list[str]:
    """Those of the values in `readers` that alone add too much noise to the model's results."""
    values = {nodes[0].name: value for value, nodes in readers.items()}
    if not values:
        return []
    pairs = {name: [(node.name, x) for node in readers[x]] for name, x in values.items()}
    few = samples.at_most(TRIAL_SAMPLES)
    judge = Judge(graph, Rounding(pairs, encodings), list(values), few, Budget())
    # A run of inputs is halved only while it is too noisy, so most models need few trials.
    runs, found = [list(values)], []
    for run in tracked(runs, progress, "Trying more bits", None):  # It grows meanwhile.
        if judge.noise(run) <= ENOUGH:
            continue
        if len(run) == 1:
            found.append(values[run[0]])
        else:
            runs += [run[: len(run) // 2], run[len(run) // 2 :]]
    return found


def first_byte(encoding: Encoding) -> Encoding:
    return Encoding(encoding.dtype, encoding.scale * _HEADROOM, encoding.zero_point)


def add_second_byte(
    graph: Graph, writer: Writer, layer: NodeProto, value: str, encoding: Encoding
) -> None:
    """`layer` already reads integer weights, and `value` in this encoding."""
    result, name = layer.output[0], graph.unique_name(f"{layer.name}_second_byte")
    rest = graph.add_node("Sub", [value, layer.input[0]], f"{layer.name}_rest")
    attributes = {item.name: helper.get_attribute_value(item) for item in layer.attribute}
    product = graph.add_node(layer.op_type, [rest, layer.input[1]], name, **attributes)
    middle = 0 if encoding.dtype == "int8" else 128
    finer = Encoding(encoding.dtype, encoding.scale / _FINER, middle)
    writer.encode_input(graph.node(name), rest, finer)
    graph.set_output(layer, 0, graph.unique_name(f"{result}_first_byte"))
    # ONNX Runtime would join an Add with a MatMul, into a Gemm that runs in float.
    graph.add_node("Sum", [layer.output[0], product], f"{layer.name}_bytes", output=result)
