"""Models whose files are overwritten while they load."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import lowbit
from lowbit._onnx.external_data import ModelFiles


def sum_of(tensors, nodes=()):
    names = [tensor.name for tensor in tensors] + [node.output[0] for node in nodes]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    graph = helper.make_graph(
        [*nodes, helper.make_node("Sum", ["x", *names], ["y"])], "g", [x], [y]
    )
    graph.initializer.extend(tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def filled(count, size, value):
    array = np.full(size, value, np.float32)
    return [numpy_helper.from_array(array, f"w{index}") for index in range(count)]


# It overwrites the file in place, as `cp` does, with each version in turn.
WRITER = """if True:
    import itertools, sys, time
    versions = [open(path, "rb").read() for path in sys.argv[2:]]
    print(flush=True)
    for turn, data in enumerate(itertools.cycle(versions)):
        with open(sys.argv[1], "wb") as file:
            file.write(data)
        time.sleep(turn % 20 / 1000)"""


@pytest.mark.parametrize("victim", ["m.onnx", "m.data"])
def test_a_load_gives_one_version_or_an_error(tmp_path, victim):
    options = {"save_as_external_data": True, "location": "m.data"} if victim == "m.data" else {}
    for value in "012":
        (tmp_path / value).mkdir()
        onnx.save(sum_of(filled(16, 1 << 15, int(value))), tmp_path / value / "m.onnx", **options)
    command = [sys.executable, "-c", WRITER, *(tmp_path / value / victim for value in "012")]
    sums, errors = [], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            while len(sums) < 20 or errors < 20:
                try:
                    # Not InferenceSession, whose own reading would meet most of the changes first.
                    session = lowbit._core.Session.from_path(bytes(tmp_path / "0/m.onnx"), 1, 0)
                except (lowbit.FileError, lowbit.InvalidModelError):
                    errors += 1
                else:
                    (y,) = session.run({"x": np.zeros(1, np.float32)}, [], {}, None, False)
                    sums.append(np.unique(y).tolist())
        finally:
            writer.kill()
    assert all(each in ([0], [16], [32]) for each in sums)


@pytest.mark.parametrize("size", [1, 500, 2047, 2048, 2049, 30_000])
def test_tensors_of_any_size_are_read_wherever_they_are(tmp_path, size):
    values = np.random.default_rng(size).integers(100, size=(3, size)).astype(np.float32)
    raw, attribute = (numpy_helper.from_array(row, "raw") for row in values[:2])
    raw.doc_string = "It follows the data. " * 500
    listed = helper.make_tensor("listed", TensorProto.FLOAT, [size], values[2])
    constant = helper.make_node("Constant", [], ["c"], value=attribute)
    onnx.save(sum_of([raw, listed], [constant]), tmp_path / "m.onnx")
    (y,) = lowbit.InferenceSession(tmp_path / "m.onnx").run(None, {"x": [0.0]})
    np.testing.assert_array_equal(y, values.sum(0))


def test_more_data_files_than_a_process_may_open(tmp_path):
    options = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(sum_of(filled(100, 1, 1)), tmp_path / "m", save_as_external_data=True, **options)
    code = """if True:
        import lowbit, resource, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, (30, 30))
        print(lowbit.InferenceSession(sys.argv[1], threads=1).run(None, {"x": [0]})[0])"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "m"]) == b"[100.]\n"


def test_the_quantizers_reader_notices_a_change(split_model):
    files = ModelFiles(split_model)
    weights = files.read_external("w.bin", 0, 64)
    os.truncate(split_model.with_name("w.bin"), 0)
    assert weights.view(np.float32).sum() == 10
    with pytest.raises(lowbit.FileError, match=r"w\.bin has changed"):
        files.read_external("w.bin", 0, 64)
    with pytest.raises(lowbit.FileError, match=r"w\.bin has changed"):
        files.check_unchanged()
