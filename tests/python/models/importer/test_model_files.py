"""Every way to store a model's tensors, and files that are not valid models."""

import os
import pickle
import re

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ops
from onnx import TensorProto, helper

import lowbit


@pytest.fixture
def net():
    net = Net()
    net.y = net.Relu(net.conv(net.image(1, 3, 4, 4), 3, 2))
    return net


def load(model):
    return lowbit.InferenceSession(model.SerializeToString(), threads=1)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
)
def test_tensor_encodings(dtype, raw):
    net = Net()
    value = net.values(3, 5) > 0 if dtype == "?" else net.values(3, 5, dtype=np.dtype(dtype))
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    data = value.tobytes() if raw else value.ravel()
    net.initializers.append(helper.make_tensor("t", element, value.shape, data, raw))
    assert_same(net.run("t"), value)


@pytest.mark.parametrize("raw", [False, True])
def test_packed_4_bit_tensors(raw):
    net = Net()
    data = bytes([0x78, 0x0F]) if raw else [-8, 7, -1]
    net.initializers.append(helper.make_tensor("t", TensorProto.INT4, [3], data, raw))
    assert_same(net.run(net.DequantizeLinear("t", f32(0.5))), f32([-4, 3.5, -0.5]))


def save_external(net, folder, location="weights.bin", padding=3, **entries):
    """Saves the model with its first initializer in weights.bin, which it calls `location`."""
    model = net.model(net.y)
    tensor = model.graph.initializer[0]
    folder.mkdir(exist_ok=True)
    (folder / "weights.bin").write_bytes(bytes(padding) + tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": padding, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def assert_runs(net, path):
    assert_same(lowbit.InferenceSession(path).run(None, net.feeds)[0], net.run(net.y))


@pytest.mark.parametrize("padding", [0, 3, 4096])
def test_external_data_at_any_offset(net, tmp_path, padding):
    assert_runs(net, save_external(net, tmp_path, padding=padding))


def test_external_data_behind_the_links_of_a_download_cache(net, tmp_path):
    save_external(net, tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert_runs(net, tmp_path / "snapshot/model.onnx")


@pytest.mark.parametrize("location", ["../other/weights.bin", "{other}/weights.bin", "link", ""])
def test_external_data_stays_in_the_folder(net, tmp_path, location):
    other = save_external(net, tmp_path / "other").parent
    path = save_external(net, tmp_path / "model", location.format(other=other))
    (path.parent / "link").symlink_to(other / "weights.bin")
    with pytest.raises(lowbit.InvalidModelError, match="the model's folder"):
        lowbit.InferenceSession(path)


def test_an_external_length_of_zero_means_the_whole_tensor(net, tmp_path):
    assert_runs(net, save_external(net, tmp_path, length=0))


@pytest.mark.parametrize("location", [".env", ".private/weights.bin", "link", "door/weights.bin"])
def test_external_data_is_never_a_hidden_file(net, tmp_path, location):
    save_external(net, tmp_path / ".private")
    path = save_external(net, tmp_path, location)
    (tmp_path / "weights.bin").rename(tmp_path / ".env")
    (tmp_path / "link").symlink_to(".env")
    (tmp_path / "door").symlink_to(".private")
    with pytest.raises(lowbit.InvalidModelError, match="hidden file"):
        lowbit.InferenceSession(path)


def test_the_models_own_folder_may_be_hidden(net, tmp_path):
    assert_runs(net, save_external(net, tmp_path / ".cache", "./weights.bin"))


@pytest.mark.parametrize(
    ("blob", "loads"),
    [
        ("models--a--b/blobs/1", True),
        ("blobs/ab/abcd", True),
        ("blobs/.marker", False),
        ("models--a--private/blobs/1", False),
        ("../token", False),
    ],
)
def test_external_data_in_the_hubs_cache(net, tmp_path, blob, loads):
    cache = tmp_path / ".cache/hub"
    snapshot = cache / "models--a--b/snapshots/0/onnx"
    snapshot.mkdir(parents=True)
    path = save_external(net, snapshot)
    for link, target in ((path, "blobs/cd/cdef"), (snapshot / "weights.bin", blob)):
        (cache / target).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(link.rename(cache / target))
    if loads:
        (y,) = pickle.loads(pickle.dumps(lowbit.InferenceSession(path))).run(None, net.feeds)
        assert_same(y, net.run(net.y))
    else:
        with pytest.raises(lowbit.InvalidModelError, match="is a link that leads"):
            lowbit.InferenceSession(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, 'external data "gone.bin": cannot open'),
        ({"offset": 4}, "truncated"),
        ({"offset": 2**64 - 1}, "truncated"),
        ({"offset": -1}, "not a size"),
        ({"length": 8}, "has 8 bytes, but f32"),
    ],
)
def test_wrong_external_data(net, tmp_path, entries, message):
    with pytest.raises(lowbit.Error, match=f'initializer "c0": .*{message}'):
        lowbit.InferenceSession(save_external(net, tmp_path, **entries))


def test_external_data_needs_a_path(net, tmp_path):
    with pytest.raises(lowbit.InvalidModelError, match="must be loaded from its path"):
        lowbit.InferenceSession(save_external(net, tmp_path).read_bytes())


def test_the_file_is_not_needed_after_loading(tmp_path):
    net = Net()
    x, table = net.input(net.values(9000, dtype=np.uint8)), net.values(9000, dtype=np.uint8)
    path = tmp_path / "model.onnx"
    onnx.save(net.model(net.Add(x, table)), path)
    session = lowbit.InferenceSession(path)
    path.write_bytes(b"")
    assert_same(session.run(None, net.feeds)[0], net.feeds[x] + table)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html>", "not an ONNX model"),
        (b"PK\x03\x04\x00\x00", "zip archive"),
        (b"\x08\x07", "has no graph"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, contents, message):
    path = tmp_path / "model.onnx"
    path.write_bytes(contents)
    with pytest.raises(lowbit.InvalidModelError, match=f"^{re.escape(str(path))}: .*{message}"):
        lowbit.InferenceSession(path)


def test_a_path_that_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in [
        ("gone", "No such file"),
        (".", "a directory"),
        ("pipe", "not a regular"),
    ]:
        with pytest.raises(lowbit.FileError, match=message):
            lowbit.InferenceSession(tmp_path / name)


def test_every_truncation_is_refused(net):
    model = net.model(net.y)
    del model.opset_import[1:]
    data = model.SerializeToString()
    for size in range(1, len(data)):
        with pytest.raises(lowbit.InvalidModelError, match="truncated"):
            lowbit.InferenceSession(data[:size], threads=1)


def test_all_unsupported_operators_are_listed(net):
    y = net.Mystery(net.Enigma(net.Riddle(net.Riddle(net.y))), domain="org.example")
    with pytest.raises(
        lowbit.UnsupportedError, match=r"operators: Enigma, Riddle, org\.example\.Mystery$"
    ):
        net.session(y)


def test_forms_that_tools_write(net):
    model = net.model(net.y)
    model.opset_import[0].domain = "ai.onnx"
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    model.graph.node.reverse()
    model.graph.input.append(helper.make_tensor_value_info("c1", TensorProto.FLOAT, [2]))
    model.graph.initializer.append(helper.make_tensor("unused", TensorProto.STRING, [1], [b"a"]))
    session = load(model)
    assert [value.name for value in session.get_inputs()] == ["x0"]
    assert ops(session.describe()) == ["Conv+Relu"]


@pytest.mark.parametrize("versions", [(11, 13), (13, 11)])
def test_a_domain_that_is_imported_twice_has_its_higher_version(versions):
    net = Net(opset=versions[0])
    model = net.model(net.Softmax(net.input(np.zeros((1, 2, 4), f32))))
    model.opset_import.add(domain="ai.onnx", version=versions[1])
    # Opset 11 would share the 1 among all 8.
    assert_same(load(model).run(None, net.feeds)[0], np.full((1, 2, 4), 0.25, f32))


def set_item(items, index, value):
    items[index] = value


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda g: g.node[1].attribute.add(name="slope", type=1),
            r'"n1" \(Relu\): .*"slope" is not',
        ),
        (lambda g: g.node[0].attribute.add(name="group", type=1), '"group" has the wrong type'),
        (lambda g: g.node[0].attribute.append(g.node[0].attribute[0]), '"pads" is given twice'),
        (lambda g: g.node[1].input.append("c0"), "takes no input 1"),
        (lambda g: g.node[1].input.pop(), "input 0 is missing"),
        (lambda g: set_item(g.node[1].input, 0, "ghost"), 'nothing defines the value "ghost"'),
        (lambda g: set_item(g.node[0].input, 0, "n1_0"), "cycle"),
        (lambda g: g.node.append(g.node[1]), '"n1_0" is defined twice'),
        (lambda g: set_item(g.initializer[1].dims, 0, 3), r"8 bytes, but f32 \[3\] needs 12"),
        (lambda g: set_item(g.initializer[1].dims, 0, -2), "negative dimension"),
        (lambda g: g.initializer[1].dims.extend([2**40, 2**40]), "too many elements"),
        (lambda g: setattr(g.initializer[1], "data_type", 14), "complex64 is not supported"),
        (lambda g: setattr(g.output[0].type.tensor_type, "elem_type", 2), "declared as u8"),
        (lambda g: g.output.pop(), "no outputs"),
    ],
)
def test_an_invalid_graph(net, damage, message):
    model = net.model(net.y)
    damage(model.graph)
    with pytest.raises(lowbit.Error, match=message):
        load(model)


def test_an_opset_that_is_too_old(net):
    net.opset = 6
    with pytest.raises(lowbit.UnsupportedError, match="opset 6; the oldest supported is 7"):
        net.session(net.y)


def test_damaged_bytes_give_an_error_or_a_result():
    net = Net()
    x = net.qdq(net.image(1, 2, 4, 4), 1 / 32, np.int8(0))
    y = net.qdq(
        net.Add(net.qdq(net.quantized_conv(x, 1 / 32, 2, 2), 0.1, np.int8(1)), x), 0.1, np.int8(0)
    )
    y = net.Flatten(net.ReduceMean(net.MaxPool(y, kernel_shape=[2, 2]), np.int64([2, 3])))
    data = net.model(net.Gemm(y, net.values(2, 2), transB=1)).SerializeToString()
    refused = 0
    for position in range(len(data)):
        for byte in (0, data[position] ^ 1, 0x7F):
            damaged = data[:position] + bytes([byte]) + data[position + 1 :]
            try:
                lowbit.InferenceSession(damaged, threads=1).run(None, net.feeds)
            except lowbit.Error:
                refused += 1
    assert len(data) < refused < 3 * len(data)
