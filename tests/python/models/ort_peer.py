"""Checking a `Net` against ONNX Runtime, which alone defines its own operators."""

import onnxruntime

MICROSOFT = {"domain": "com.microsoft"}


def run_peer(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def peer_results(net, *outputs):
    return run_peer(net.model(*outputs), net.feeds)


def check(net, *outputs, tolerance=4e-6):
    """Returns the operators that ran."""
    ran = net.check(*outputs, expected=peer_results(net, *outputs), tolerance=tolerance)
    return [node.op for node in ran]


def free(net, *shape):
    """A random input whose sizes are all free."""
    return net.input(net.values(*shape), ["batch", *[None] * (len(shape) - 1)])
