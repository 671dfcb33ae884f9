"""The scan for a model's external data files, which comes before the loader has seen the file."""

import os

import pytest
from onnx import TensorProto, helper

import lowbit
from lowbit._onnx.external_data import external_locations


def field(number, payload):
    """A field that holds bytes, with a number below 16."""
    size = len(payload)
    length = [size >> shift & 127 | 128 for shift in (0, 7, 14, 21)]
    return bytes([number << 3 | 2, *length, size >> 28]) + payload


def model_of(graph):
    opset = field(8, helper.make_opsetid("", 17).SerializeToString())
    return b"\x08\x08" + opset + field(7, graph)


def initializer(location):
    entry = field(1, b"location") + field(2, location)
    return field(5, field(13, entry) + b"\x70\x01")


def external(location, data_location=TensorProto.EXTERNAL):
    tensor = TensorProto(name=location, data_location=data_location)
    tensor.external_data.add(key="location", value=location)
    tensor.external_data.add(key="offset", value="0")
    return tensor


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "g").write_bytes(data)
        return tmp_path / "g"

    return save


def test_follows_every_route_to_a_tensor(saved):
    def constant(location):
        return helper.make_node("Constant", [], ["c"], value=external(location))

    branch = helper.make_graph([constant("d")], "branch", [], [], [external("c")])
    nodes = [constant("b"), helper.make_node("If", ["x"], ["y"], then_branch=branch)]
    tensors = [external("a"), external("a"), external("inline", TensorProto.DEFAULT)]
    function = helper.make_function("own", "F", [], [], [constant("e")], [])
    function.attribute_proto.append(helper.make_attribute("default", external("f")))
    model = helper.make_model(helper.make_graph(nodes, "g", [], [], tensors), functions=[function])
    assert external_locations(saved(model.SerializeToString())) == list("abcdef")


def test_keeps_any_name_that_stays_inside(saved):
    names = [b"more/b", b"\xff", b"", b"/a", b"../a", b"a\0"]
    found = external_locations(saved(model_of(b"".join(map(initializer, names)))))
    assert found == ["more/b", os.fsdecode(b"\xff")]


def test_keeps_what_precedes_damage(saved):
    graph = initializer(b"before") + b"\x07" + initializer(b"after")
    assert external_locations(saved(model_of(graph))) == ["before"]
    assert external_locations(saved(b"")) == []


def test_names_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(lowbit.FileError, match="absent: cannot open"):
        external_locations(tmp_path / "absent")


def test_countless_nodes_are_the_loaders_to_refuse(saved):
    path = saved(model_of(b"\x0a\x00" * 10_000_000 + initializer(b"last")))
    assert external_locations(path) == ["last"]
    with pytest.raises(lowbit.LimitExceededError, match="more than 1000000 nodes"):
        lowbit.InferenceSession(path, threads=1)


def test_countless_files_are_refused(saved):
    path = saved(model_of(b"".join(initializer(b"%d" % i) for i in range(100_001))))
    with pytest.raises(lowbit.LimitExceededError, match="more than 100000 external data files"):
        lowbit.InferenceSession(path, threads=1)


@pytest.mark.parametrize(("depth", "found"), [(33, ["inner"]), (2000, [])])
def test_endless_nesting_is_the_loaders_to_refuse(saved, depth, found):
    graph = initializer(b"inner")
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))  # A node's attribute's graph.
    path = saved(model_of(graph))
    assert external_locations(path) == found
    with pytest.raises(lowbit.LimitExceededError, match="nested more than 32"):
        lowbit.InferenceSession(path, threads=1)
