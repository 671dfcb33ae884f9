"""Models in ONNX's text syntax, checked against ONNX Runtime."""

import onnx
import onnxruntime
from building import assert_same

import lowbit


def parsed(graph, opset=21, ir_version=10):
    return onnx.parser.parse_model(
        f'<ir_version: {ir_version}, opset_import: ["" : {opset}]> {graph}'
    )


def load(model, threads=1, **options):
    model = parsed(model) if isinstance(model, str) else model
    return lowbit.InferenceSession(
        model.SerializeToString(), lowbit.SessionOptions(**options), threads=threads
    )


def peer(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same_values(actual, expected, tolerance=0.0):
    """Arrays, None, and lists of those."""
    if isinstance(expected, list):
        assert isinstance(actual, list)
        for pair in zip(actual, expected, strict=True):
            assert_same_values(*pair, tolerance)
    elif expected is None:
        assert actual is None
    else:
        assert_same(actual, expected, tolerance)


def check_with_peer(model, *all_feeds, tolerance=0.0):
    """Runs one session on each of the feeds in turn, and returns it."""
    model = parsed(model) if isinstance(model, str) else model
    session, reference = load(model), peer(model)
    for feeds in all_feeds:
        assert_same_values(session.run(None, feeds), reference.run(None, feeds), tolerance)
    return session
