"""Samples for a model that comes without any. They say nothing of its accuracy, but they show
whether a rewrite has changed it, and whether its values overflow."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from .._errors import CancelledError, Error, FileError
from .._onnx.graph import Graph
from .._onnx.nodes import operator, with_inner_nodes
from .._onnx.saving import Arrays, Workspace
from .._options import RunOptions
from .._random_feeds import random_feeds
from .._session import InferenceSession, NodeArg
from .report import no_progress
from .samples import Samples, read_samples

# For the free axes, in turn: enough for a text, for a small and a usual image, and for anything.
_SIZES = (16, 64, 224, 3, 2, 1)
# A loop may never end on data that it was not made for.
_LONGEST_LOOP_SECONDS = 5


def made_up_samples(source: InferenceSession, graph: Graph, workspace: Workspace) -> Samples:
    """One sample, or none if the model takes none of those that are tried."""
    has_loop = any(operator(node) == "Loop" for node in with_inner_nodes(graph.nodes()))
    for feeds in _candidates(source):
        try:
            if has_loop:
                _run_briefly(source, feeds)
            return read_samples([feeds], source, workspace, no_progress)
        except FileError:
            raise
        except CancelledError:
            break
        except Error:
            continue
    return Samples(workspace, [])


def _candidates(source: InferenceSession) -> Iterator[Arrays]:
    inputs, tried = source.get_inputs(), []
    for size, has_past in itertools.product(_SIZES, (False, True)):
        shapes = {value.name: _shape(value, size, has_past=has_past) for value in inputs}
        if shapes not in tried:
            tried.append(shapes)
            with suppress(Error):
                feeds = random_feeds(inputs, shapes)
                yield feeds
                # Roots and logarithms need positive values, and sizes need more than 0.
                yield {name: np.maximum(abs(x), np.ones_like(x)) for name, x in feeds.items()}


def _shape(value: NodeArg, size: int, *, has_past: bool) -> list[int]:
    """The first axis is usually the batch. A decoder's lengths agree if its cache is empty."""
    shape = [each if isinstance(each, int) else size for each in value.shape]
    for axis, name in enumerate(value.shape):
        if axis == 0 and len(shape) > 1 and not isinstance(name, int):
            shape[axis] = 1
        elif not has_past and isinstance(name, str) and "past" in name and "+" not in name:
            shape[axis] = 0
    return shape


def _run_briefly(source: InferenceSession, feeds: Arrays) -> None:
    options = RunOptions()
    timer = threading.Timer(_LONGEST_LOOP_SECONDS, setattr, (options, "terminate", True))
    timer.start()
    try:
        source.run(None, feeds, options)
    finally:
        timer.cancel()
