import copy
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import lowbit
from lowbit import _files, _origin

X = np.ones((1, 4), np.float32)
Y = [[11, 12, 13, 14]]


def answer(session):
    return session.run(None, {"x": X})[0].tolist()


def round_trip(session):
    return pickle.loads(pickle.dumps(session))


def joined(path):
    return onnx.load(path).SerializeToString()


@pytest.mark.parametrize("form", ["bytes", "file", "external data"])
def test_another_process_needs_only_the_pickle(split_model, form):
    if form == "file":
        split_model.write_bytes(joined(split_model))
    model = joined(split_model) if form == "bytes" else split_model
    stored = pickle.dumps((lowbit.InferenceSession(model, threads=3), X))
    shutil.rmtree(split_model.parent)
    code = """if True:
        import pickle, sys
        session, x = pickle.load(sys.stdin.buffer)
        print(session.threads, session.run(None, {"x": x})[0].astype(int).tolist())"""
    assert subprocess.check_output([sys.executable, "-c", code], input=stored) == b"3 %a\n" % Y


@pytest.mark.parametrize("duplicate", [round_trip, copy.copy, copy.deepcopy])
def test_a_copy_can_be_copied_and_leaves_no_file(split_model, duplicate, monkeypatch):
    scratch = split_model.parent.with_name("scratch")
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    first = duplicate(lowbit.InferenceSession(split_model))
    shutil.rmtree(split_model.parent)
    assert answer(first) == answer(duplicate(first)) == Y
    assert not list(scratch.iterdir())


@pytest.mark.filterwarnings("error")
def test_keeps_the_options_as_they_were_asked_for(relu):
    options = lowbit.SessionOptions(
        memory_limit=1 << 20, execution_mode=lowbit.ExecutionMode.ORT_PARALLEL
    )
    options.add_session_config_entry("key", "value")
    session = round_trip(lowbit.InferenceSession(relu, options))
    assert session.get_session_options() == options
    with pytest.raises(lowbit.LimitExceededError):
        session.run(None, {"x": np.zeros((1 << 17, 4), np.float32)})


class Labelled(lowbit.InferenceSession):
    def __init__(self, path, labels):
        super().__init__(path)
        self.labels = labels


def test_keeps_a_subclass_and_its_attributes(split_model):
    session = round_trip(Labelled(split_model, ["cat"]))
    assert (type(session), session.labels, answer(session)) == (Labelled, ["cat"], Y)


def test_a_later_change_to_the_callers_bytes_is_not_pickled(split_model):
    data = bytearray(joined(split_model))
    session = lowbit.InferenceSession(data)
    data.clear()
    assert answer(round_trip(session)) == Y


def overwrite_keeping_size_and_time(path):
    status = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def replace(path):
    path.with_name("new").write_bytes(path.read_bytes()[::-1])
    path.with_name("new").replace(path)


@pytest.mark.parametrize("name", ["split.onnx", "w.bin", "more/b"])
@pytest.mark.parametrize("change", [overwrite_keeping_size_and_time, replace, Path.unlink])
def test_refuses_to_pickle_a_file_that_changed(split_model, name, change):
    session = lowbit.InferenceSession(split_model)
    change(split_model.parent / name)
    with pytest.raises(lowbit.FileError, match=f"{name} (has changed|can no longer be read)"):
        pickle.dumps(session)


def test_an_old_file_is_known_by_its_stamp(split_model, monkeypatch):
    monkeypatch.setattr(_origin, "_YOUNG_NS", -(10**18))
    session = lowbit.InferenceSession(split_model)
    assert answer(round_trip(session)) == Y
    replace(split_model.with_name("w.bin"))
    with pytest.raises(lowbit.FileError, match="has changed"):
        pickle.dumps(session)


def test_a_young_file_is_known_by_its_bytes(split_model, monkeypatch):
    def stamp(file):  # As if the clock had not ticked.
        return _files.Stamp(0, file.path.stat().st_size, 0, 2**63)

    monkeypatch.setattr(_files.WatchedFile, "_current_stamp", stamp)
    session = lowbit.InferenceSession(split_model)
    overwrite_keeping_size_and_time(split_model)
    with pytest.raises(lowbit.FileError, match="has changed"):
        pickle.dumps(session)


def test_follows_neither_the_working_directory_nor_a_link_that_moved(
    split_model, relu, monkeypatch
):
    link = split_model.with_name("latest.onnx")
    link.symlink_to(split_model)
    monkeypatch.chdir(link.parent)
    session = lowbit.InferenceSession("latest.onnx")
    monkeypatch.chdir("more")
    link.unlink()
    link.symlink_to(relu)
    assert answer(round_trip(session)) == Y


def test_finds_external_data_in_attributes_subgraphs_and_functions(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
        g (float[1, 4] x, bool c) => (float[1, 4] y) {
            y = If(c) <then_branch = a () => (float[1, 4] t) <float[1] k = {2}> { t = Mul(x, k) },
                       else_branch = b () => (float[1, 4] e) { e = own.Shift(x) }>
        }
        <domain: "own", opset_import: ["" : 17]>
        Shift (p) => (q) { s = Constant<value = float[1] s {5}>()  q = Add(p, s) }""")
    for tensor in (
        model.graph.node[0].attribute[0].g.initializer[0],
        model.functions[0].node[0].attribute[0].t,
    ):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
        onnx.external_data_helper.set_external_data(tensor, tensor.name)
    model.doc_string = "long " * 100_000
    onnx.save(model, tmp_path / "g.onnx")
    session = lowbit.InferenceSession(tmp_path / "g.onnx")
    assert session.__getstate__()["external_data"].keys() == {"k", "s"}
    for condition, expected in [(True, 2), (False, 6)]:
        (y,) = round_trip(session).run(None, {"x": X, "c": np.array(condition)})
        assert y.tolist() == [[expected] * 4]


@pytest.mark.parametrize("location", ["../private", "{folder}/private", "link", "absent"])
def test_an_unused_constant_brings_no_outside_file_along(split_model, tmp_path, location):
    (tmp_path / "private").write_bytes(b"not for the cluster")
    split_model.with_name("link").symlink_to(tmp_path / "private")
    model = onnx.load(split_model, load_external_data=False)
    unused = model.graph.initializer.add()
    unused.CopyFrom(model.graph.initializer[1])
    unused.name, unused.external_data[0].value = "unused", location.format(folder=tmp_path)
    split_model.write_bytes(model.SerializeToString())
    assert _origin.Files(split_model).contents().external_data.keys() == {"w.bin", "more/b"}


def test_only_the_bytes_that_the_model_names_are_pickled(split_model):
    model = onnx.load(split_model, load_external_data=False)
    model.graph.initializer[0].external_data.add(key="offset", value=str(7 << 20))
    split_model.write_bytes(model.SerializeToString())
    data = split_model.with_name("w.bin")
    data.write_bytes(b"private" * (1 << 20) + data.read_bytes() + b"private")
    stored = pickle.dumps(lowbit.InferenceSession(split_model))
    assert b"private" not in stored
    assert len(stored) < 2000
    assert answer(pickle.loads(stored)) == Y


def test_a_session_from_a_path_keeps_no_copy_of_the_file(tmp_path):
    weights = numpy_helper.from_array(np.ones((4, 1 << 19), np.float32), "w")
    x, y = (helper.make_tensor_value_info(name, weights.data_type, None) for name in "xy")
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "g", [x], [y], [weights])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "g")
    tracemalloc.start()
    try:
        session = lowbit.InferenceSession(tmp_path / "g")
        assert len(pickle.dumps(session)) > 8 << 20
        assert tracemalloc.get_traced_memory()[0] < 1 << 18
    finally:
        tracemalloc.stop()


def restored(state):
    session = lowbit.InferenceSession.__new__(lowbit.InferenceSession)
    session.__setstate__(state)
    return session


def test_reads_the_first_version_of_the_state(split_model):
    state = {
        "version": 1,
        "model": split_model.read_bytes(),
        "external_data": {n: (split_model.parent / n).read_bytes() for n in ("w.bin", "more/b")},
        "options": {"intra_op_num_threads": 2, "execution_mode": 1, "entries": {}},
        "attributes": {},
    }
    assert (answer(restored(state)), restored(state).threads) == (Y, 2)
    hidden = {
        "model": state["model"].replace(b"more/b", b".ore/b"),
        "external_data": {n.replace("m", "."): d for n, d in state["external_data"].items()},
    }
    assert answer(restored(state | hidden)) == Y
    with pytest.raises(lowbit.UnsupportedError, match=r"version 5.*upgrade lowbit"):
        restored(state | {"version": 5})
    with pytest.raises(lowbit.InvalidModelError, match="outside its folder"):
        restored(state | {"external_data": {str(split_model.with_name("stray")): b""}})
