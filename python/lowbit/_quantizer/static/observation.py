"""Running the float model, and looking at its inner values."""

from collections.abc import Iterator, Sequence

from onnx import helper

from ..graph import Graph
from ..samples import Arrays, Samples
from ..saving import Workspace


def inner_values(
    graph: Graph, names: Sequence[str], samples: Samples, workspace: Workspace
) -> Iterator[Arrays]:
    """These values for each sample in turn. The dict is emptied before the next is computed."""
    computed = [name for name in dict.fromkeys(names) if name not in graph.inputs]
    session = None
    if computed:
        probe = graph.copy()
        del probe.header.graph.output[:]
        probe.header.graph.output.extend(map(helper.make_empty_tensor_value_info, computed))
        session = workspace.session(probe)
    for values in samples.feeds():
        if session is not None:
            values.update(zip(computed, session.run(None, values), strict=True))
        yield values
        values.clear()
