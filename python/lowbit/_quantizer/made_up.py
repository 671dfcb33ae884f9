"""Samples for a model that comes without any. They say nothing of its accuracy, but they show
whether a rewrite has changed it, and whether its values overflow."""

import threading
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from .._errors import CancelledError, Error, FileError
from .._options import RunOptions
from .._random_feeds import random_feeds
from .._session import InferenceSession
from .graph import Graph
from .nodes import operator, with_inner_nodes
from .report import no_progress
from .samples import Arrays, Samples, read_samples
from .saving import Workspace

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
    for size in _SIZES:
        # The first axis is usually the batch.
        shapes = {
            value.name: tuple(
                each if isinstance(each, int) else size if axis or len(value.shape) == 1 else 1
                for axis, each in enumerate(value.shape)
            )
            for value in inputs
        }
        if shapes not in tried:
            tried.append(shapes)
            with suppress(Error):
                feeds = random_feeds(inputs, shapes)
                yield feeds
                # Roots and logarithms need positive values, and sizes need more than 0.
                yield {name: np.maximum(abs(x), np.ones_like(x)) for name, x in feeds.items()}


def _run_briefly(source: InferenceSession, feeds: Arrays) -> None:
    options = RunOptions()
    timer = threading.Timer(_LONGEST_LOOP_SECONDS, setattr, (options, "terminate", True))
    timer.start()
    try:
        source.run(None, feeds, options)
    finally:
        timer.cancel()
