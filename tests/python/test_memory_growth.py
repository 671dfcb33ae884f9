"""The process's memory follows the live data, whatever results the caller keeps."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

CHILD = """
import resource, sys
import numpy as np
import lowbit

session = lowbit.InferenceSession(sys.argv[1], threads=1)
token = past = np.ones((1, 256), np.float32)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
kept = []
for _ in range(int(sys.argv[2])):
    small, present = session.run(None, {"token": token, "past": past})
    past = present if sys.argv[3] == "grows" else past
    kept.append(small)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10)
"""


def graph(nodes, inputs, outputs, **constants):
    def declared(names):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]

    constants = [numpy_helper.from_array(np.array(v), name) for name, v in constants.items()]
    return helper.make_graph(nodes, "g", declared(inputs), declared(outputs), constants)


def decoder_step():
    nodes = [
        helper.make_node("Concat", ["past", "token"], ["present"], axis=0),
        helper.make_node("Neg", ["token"], ["small"]),
    ]
    return graph(nodes, ["token", "past"], ["small", "present"])


def large_result():
    step = decoder_step()
    step.node[0].CopyFrom(helper.make_node("Expand", ["past", "shape"], ["present"]))
    return graph(step.node, ["token", "past"], ["small", "present"], shape=[600, 256])


def decoder_loop():
    body = graph(decoder_step().node, ["i", "go", "past"], ["go", "present", "small"])
    for value in (body.input[0], body.input[1], body.output[0]):
        value.ClearField("type")
    loop = helper.make_node("Loop", ["trips", "", "past"], ["present", "small"], body=body)
    return graph([loop], ["token", "past"], ["small", "present"], trips=1500)


@pytest.mark.parametrize(
    ("build", "runs", "past"),
    [(decoder_step, 1500, "grows"), (large_result, 1500, "stays"), (decoder_loop, 1, "stays")],
)
def test_small_results_that_are_kept_pin_no_large_ones(tmp_path, build, runs, past):
    path = tmp_path / "model.onnx"
    opsets = [helper.make_opsetid("", 21)]
    path.write_bytes(helper.make_model(build(), opset_imports=opsets).SerializeToString())
    command = [sys.executable, "-c", CHILD, path, str(runs), past]
    # About 5 MB are alive; a heap that cannot reuse its blocks takes hundreds.
    assert int(subprocess.check_output(command)) < 40
