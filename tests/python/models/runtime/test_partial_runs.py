"""Runs that ask for some outputs, and runs that feed initializers."""

import itertools
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints, ops
from graph_text import assert_same_values, check_with_peer, load, peer
from onnx import TensorProto, helper

import lowbit

BRANCHES = """g (float[n] x, int64[1] index, int64[1] size)
    => (near, picked, big, count, shape, part, fork)
    <float zero = {0}> {
    near = Relu(x)  far = Neg(near)  picked = Gather(far, index)
    more = Abs(size)  big = ConstantOfShape(more)  count = Size(big)
    found = NonZero(far)  shape = Shape(found)  part = Unique(far)
    sum = ReduceSum<keepdims = 0>(far)  is_low = Less(sum, zero)
    fork = If(is_low) <then_branch = a () => (r) { r = Exp(far) }, else_branch = b ()
        => (r) { r = Identity(x) }> }"""
FEEDS = {"x": f32([1, -2, 3, 3]), "index": ints(2), "size": ints(5)}


def test_any_outputs_in_any_order_are_those_of_a_whole_run():
    session, whole = load(BRANCHES), load(BRANCHES)
    names = [value.name for value in session.get_outputs()]
    subsets = [
        list(each) for count in (1, 2, 3, 7) for each in itertools.combinations(names, count)
    ]
    for step, asked in enumerate(subsets):
        for feeds in (
            FEEDS,
            FEEDS | {"x": f32(np.arange(3 + step % 3) - step % 4), "size": ints(step)},
        ):
            expected = dict(zip(names, whole.run(None, feeds), strict=True))
            assert_same_values(session.run(asked, feeds), [expected[name] for name in asked])


def test_what_only_other_outputs_need_does_not_run():
    session = load(BRANCHES, memory_limit=1 << 22)
    feeds = FEEDS | {"index": ints(99), "size": ints(1 << 30)}
    near, count = session.run(["near", "count"], feeds)
    assert (near.tolist(), count) == ([1, 0, 3, 3], 1 << 30)
    for name, message in [("picked", "out of range"), ("big", "out of memory")]:
        with pytest.raises(lowbit.Error, match=message):
            session.run([name], feeds)


def test_a_buffer_is_filled_although_its_output_is_not_asked_for():
    buffer = np.zeros(1, f32)
    load(BRANCHES).run(["near"], FEEDS, out={"picked": buffer})
    assert buffer.tolist() == [-3]


def test_every_input_is_still_required():
    with pytest.raises(lowbit.InvalidArgumentError, match='"index" is missing'):
        load(BRANCHES).run(["near"], {"x": FEEDS["x"], "size": ints(1)})


@pytest.fixture
def net():
    """A convolution and a reshape, all of whose constants are listed as inputs too."""
    net = Net()
    y = net.Reshape(net.Relu(net.conv(net.image(1, 8, 4, 4), 8, 8)), ints(2, -1))
    net.inputs += [
        helper.make_tensor_value_info(c.name, c.data_type, c.dims) for c in net.initializers
    ]
    net.proto = net.model(y)
    net.proto.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    net.others = {"c0": net.values(8, 8, 3, 3), "c1": net.values(8), "c2": ints(-1, 4)}
    return net


def test_any_initializers_can_be_fed_and_the_defaults_come_back(net):
    sets = [
        each for count in (0, 1, 2, 3, 1, 0) for each in itertools.combinations(net.others, count)
    ]
    feeds = [net.feeds | {name: net.others[name] for name in names} for names in sets]
    feeds += [net.feeds | {"c1": net.values(8)} for _ in range(2)]
    session = check_with_peer(net.proto, *feeds, tolerance=1e-5)
    for listing in ("get_inputs", "get_overridable_initializers"):
        ours, theirs = (getattr(each, listing)() for each in (session, peer(net.proto)))
        assert [(v.name, v.type, v.shape) for v in ours] == [
            (v.name, v.type, v.shape) for v in theirs
        ]
    assert ops(session.describe()) == ["Conv+Relu"]


def test_threads_may_feed_different_initializers(net):
    session = load(net.proto)
    sets = [each for count in range(4) for each in itertools.combinations(net.others, count)] * 4
    feeds = [net.feeds | {name: net.others[name] for name in names} for names in sets]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda each: session.run(None, each), feeds))
    assert_same_values(results, [session.run(None, each) for each in feeds])


def test_the_memory_of_dropped_variants_is_given_back(net):
    session = load(net.proto, memory_limit=1 << 18)
    sets = [each for count in (1, 2, 3) for each in itertools.combinations(net.others, count)]
    for names in sets * 20:
        (y,) = session.run(None, net.feeds | {name: net.others[name] for name in names})
        assert y.shape == ((32, 4) if "c2" in names else (2, 64))


def test_a_fed_initializer_is_checked(net):
    session = load(net.proto)
    with pytest.raises(lowbit.InvalidArgumentError, match=r'"c1" has shape \[3\]'):
        session.run(None, net.feeds | {"c1": net.values(3)})
    assert session.run(None, net.feeds | {"c2": [8, 16]})[0].shape == (8, 16)


def test_before_ir_version_4_they_are_constants(net):
    net.proto.ir_version = 3
    session = load(net.proto)
    assert session.get_overridable_initializers() == []
    with pytest.raises(lowbit.InvalidArgumentError, match='no input "c1"'):
        session.run(None, net.feeds | {"c1": net.values(8)})


def test_the_file_may_be_removed_but_not_changed(net, tmp_path):
    sessions = []
    for name in ("removed", "changed"):
        onnx.save(net.proto, tmp_path / name, "protobuf")
        sessions.append(lowbit.InferenceSession(tmp_path / name, threads=1))
    copy = pickle.loads(pickle.dumps(sessions[0]))
    (tmp_path / "removed").unlink()
    os.truncate(tmp_path / "changed", 100)
    feeds = net.feeds | net.others
    for session in (sessions[0], copy):
        assert_same(session.run(None, feeds)[0], load(net.proto).run(None, feeds)[0])
    with pytest.raises(lowbit.FileError, match="to feed its initializers: the file changed"):
        sessions[1].run(None, feeds)
    assert sessions[1].run(None, net.feeds)[0].shape == (2, 64)
