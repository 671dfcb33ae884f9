"""The layers within If and Loop that samples do not reach."""

from collections.abc import Sequence

from .._onnx.graph import Graph
from .._onnx.tapped import Tapped
from .samples import Samples


def never_run(graph: Graph, layers: Sequence[str], samples: Samples) -> list[str]:
    """One value is watched in each body."""
    places = {layer: place for layer in layers if (place := graph.places.nodes.get(layer))}
    watched = {place: next(filter(None, graph.node(x).output)) for x, place in places.items()}
    if watched:
        model = Tapped(graph, watched.values(), samples.workspace)
        for values in map(model.run, samples.feeds()):
            watched = {place: name for place, name in watched.items() if not values[name].size}
            if not watched:
                break
    return [layer for layer, place in places.items() if place in watched]
