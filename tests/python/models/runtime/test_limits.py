"""The stated limits, and faults that only a run shows."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ints, s8, s32, s64, u8
from onnx import TensorProto, helper

import lowbit

MB = 1 << 20


def load(net, *outputs, limit):
    options = lowbit.SessionOptions(intra_op_num_threads=1, memory_limit=limit)
    return lowbit.InferenceSession(net.model(*outputs).SerializeToString(), options)


def over_the_limit(node=""):
    return pytest.raises(lowbit.LimitExceededError, match=f"{node}.*a memory limit of")


def test_weights_count():
    net = Net()
    y = net.MatMul(net.image(1, 512), net.values(512, 512))
    with over_the_limit("initializer"):
        load(net, y, limit=MB // 2)
    assert_same(load(net, y, limit=4 * MB).run(None, net.feeds)[0], net.reference(y)[0], 1e-5)


@pytest.mark.parametrize(("limit", "size"), [(MB, MB), (0, 2**44)])
def test_constant_folding_counts(limit, size):
    net = Net()
    y = net.Add(net.image(1), net.ReduceSum(net.ConstantOfShape(ints(size))))
    with over_the_limit("ConstantOfShape"):
        load(net, y, limit=limit)


def test_folded_constants_count_together():
    net = Net()
    x = net.image(1)
    outputs = [net.Add(x, net.Expand(f32([i]), ints(MB // 4))) for i in range(8)]
    load(net, *outputs[:2], limit=4 * MB)
    with over_the_limit():
        load(net, *outputs, limit=4 * MB)


@pytest.fixture
def expander():
    """Gives `inner` floats that the run sums, and `outer` that it returns."""
    net = Net()
    x, inner, outer = net.input(f32([1])), net.input(ints(1)), net.input(ints(1))
    session = load(net, net.ReduceSum(net.Expand(x, inner)), net.Expand(x, outer), limit=8 * MB)
    return lambda *sizes: session.run(
        None, {x: f32([1]), inner: ints(sizes[0]), outer: ints(sizes[1])}
    )


@pytest.mark.parametrize("sizes", [(3 * MB, 1), (1, 3 * MB), (MB + 9, MB + 9)])
def test_a_run_over_the_limit_spoils_nothing(expander, sizes):
    for _ in range(20):
        with over_the_limit():
            expander(*sizes)
        assert expander(MB, 9)[0] == [MB]


def test_neither_returned_outputs_nor_an_earlier_arena_count(expander):
    assert expander(3 * MB // 2, 1)[0] == [3 * MB // 2]
    kept = [expander(1, 3 * MB // 2)[1] for _ in range(4)]
    assert all(each.sum() == 3 * MB // 2 for each in kept)


def test_a_loop_that_gathers_for_ever_reaches_the_limit():
    names = [[helper.make_empty_tensor_value_info(n) for n in each] for each in ("ic", "ci")]
    net = Net()
    y = net.Loop(net.input(s64(2**62)), "", body=helper.make_graph([], "body", *names))
    with over_the_limit("Loop"):
        load(net, y, limit=MB).run(None, net.feeds)


def test_the_graph_itself_counts():
    net = Net()
    y = net.image(1)
    for _ in range(3000):
        y = net.Neg(y)
    with over_the_limit():
        load(net, y, limit=MB)


@pytest.mark.parametrize("limit", [-1, 2**64, 1.5])
def test_a_bad_memory_limit(limit):
    net = Net()
    with pytest.raises(lowbit.InvalidArgumentError, match="the memory limit must be an integer"):
        load(net, net.Relu(net.image(1)), limit=limit)


@pytest.mark.parametrize("op", ["Reshape", "Expand"])
def test_a_rank_that_is_known_at_load(op):
    net = Net()
    y = getattr(net, op)(net.image(1), net.input(np.ones(33, s64)))
    with pytest.raises(lowbit.LimitExceededError, match="rank 33; the limit is 32"):
        net.session(y)


def test_a_rank_that_only_a_run_shows():
    net = Net()
    x, shape = net.input(f32([1]), None), net.input(ints(1), [None])
    session = net.session(net.Reshape(x, shape))
    assert session.run(None, {x: f32([1]), shape: np.ones(32, s64)})[0].ndim == 32
    with pytest.raises(lowbit.LimitExceededError, match=r"Reshape.*rank 33; the limit is 32"):
        session.run(None, {x: f32([1]), shape: np.ones(33, s64)})


def test_too_many_nodes_are_refused_before_they_are_read():
    net = Net()
    model = net.model(net.Relu(net.image(1)))
    model.graph.MergeFromString(b"\x0a\x00" * 1_000_000)  # Empty nodes.
    with pytest.raises(lowbit.LimitExceededError, match="more than 1000000 nodes"):
        lowbit.InferenceSession(model.SerializeToString(), threads=1)


def test_functions_that_expand_to_too_many_bytes():
    net = Net()
    y = net.image(1)
    for _ in range(3000):
        y = net.Long(y, domain="local")
    model = net.model(y)
    body = [helper.make_node("Neg", ["a"], ["b"], name="n" * MB)]
    model.functions.append(helper.make_function("local", "Long", ["a"], ["b"], body, []))
    with pytest.raises(lowbit.LimitExceededError, match="expand to more than 2147483648 bytes"):
        lowbit.InferenceSession(model.SerializeToString(), threads=1)


def test_a_split_into_too_many_parts():
    net = Net()
    x = net.input(np.zeros(20_000, f32))
    with pytest.raises(lowbit.LimitExceededError, match="20000 outputs; the limit is 16384"):
        net.session(net.Split(x, outputs=20_000)[0])
    net.nodes.clear()
    with over_the_limit("Split"):
        load(net, net.Split(x, np.full(2000, 10), outputs=2000)[0], limit=8 * MB)


def test_an_input_without_a_name():
    net = Net()
    model = net.model(net.Relu(net.image(1)))
    model.graph.input.append(helper.make_tensor_value_info("", TensorProto.FLOAT, [1]))
    with pytest.raises(lowbit.InvalidModelError, match="it has no name"):
        lowbit.InferenceSession(model.SerializeToString(), threads=1)


@pytest.mark.parametrize("index", [3, -4, 2**40, -(2**63)])
@pytest.mark.parametrize(
    "op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_index_out_of_range(op, index):
    net = Net()
    shape = (1, 1) if op.endswith("ND") else (1,)
    indices = net.input(np.full(shape, -1, s64))
    updates = [f32([9])] if op.startswith("Scatter") else []
    session = net.session(getattr(net, op)(net.input(f32([1, 2, 3])), indices, *updates))
    with pytest.raises(lowbit.InvalidArgumentError, match=f"{op}.*{index}"):
        session.run(None, net.feeds | {indices: np.full(shape, index, s64)})
    assert_same(session.run(None, net.feeds)[0], f32([1, 2, 9] if updates else [3]))


@pytest.mark.parametrize("dtype", [s8, u8, s32, s64])
@pytest.mark.parametrize(("op", "result"), [("Div", 3), ("Mod", 1)])
def test_integer_division_by_zero(op, result, dtype):
    net = Net()
    divisors = np.full(100_000, 2, dtype)
    session = net.session(getattr(net, op)(dtype([7]), net.input(divisors)))
    divisors[-1] = 0
    with pytest.raises(lowbit.InvalidArgumentError, match=f"{op}.*zero"):
        session.run(None, net.feeds)
    divisors[-1] = 2
    assert_same(session.run(None, net.feeds)[0], np.full(100_000, result, dtype))


@pytest.mark.parametrize("is_fed", [False, True])
def test_an_empty_tensor_with_huge_other_axes(is_fed):
    net = Net()
    x, weights = np.empty((1, 0, 2**40, 3), f32), np.empty((0, 1, 2**40, 3), f32)
    y = net.ConvTranspose(net.input(x, None), net.input(weights, None) if is_fed else weights)
    with over_the_limit("the other axes of the empty shape"):
        net.run(y)


@pytest.mark.parametrize(
    "build",
    [
        lambda net: net.Pad(net.input(u8([1])), ints(0, 2 * MB), mode="wrap"),
        lambda net: net.Resize(net.input(u8([1])), "", "", ints(2 * MB)),
        lambda net: net.Resize(net.input(u8([1, 2])), "", "", ints(2 * MB), mode="linear"),
        lambda net: net.MatMulInteger(net.input(u8([[1]])), np.ones((1, MB // 4), u8)),
    ],
    ids=["Pad", "nearest", "linear", "MatMulInteger"],
)
def test_tables_that_are_larger_than_the_tensors(build):
    net = Net()
    y = build(net)
    with over_the_limit():
        load(net, y, limit=8 * MB).run(None, net.feeds)


@pytest.mark.parametrize(
    "build",
    [
        lambda net, x: net.conv(net.conv(x, 1, 1), 1, 1),
        lambda net, x: net.MatMul(net.Transpose(x, perm=[0, 1, 3, 2]), x),
        lambda net, x: net.Resize(x, "", f32([1, 1, 1, 2]), mode="linear"),
    ],
    ids=["strips", "MatMul", "Resize"],
)
def test_planning_for_a_value_that_cannot_be_allocated(build):
    net = Net()
    y = build(net, net.Expand(net.image(1, 1, 1, 2), ints(1, 1, 2**44, 2)))
    with over_the_limit():
        load(net, y, limit=8 * MB).run(None, net.feeds)


@pytest.mark.parametrize("rows", [2**47 + 1, 2**61 - 1])
def test_a_value_with_too_many_elements(rows):
    net = Net()
    huge = net.Expand(net.image(1, 2), ints(rows, 2))
    with pytest.raises(lowbit.LimitExceededError, match=f"Expand.*the limit is {2**48}"):
        net.run(net.Slice(huge, ints(-1), ints(rows)))


@pytest.mark.parametrize("op", ["ConvTranspose", "GroupedMatMul"])
def test_many_products_without_weights_are_refused_before_they_are_made(op):
    net = Net(opset=29)
    if op == "ConvTranspose":
        y = net.ConvTranspose(net.image(1, 0, 1), np.empty((0, 1, MB), f32), strides=[MB])
    else:
        y = net.GroupedMatMul(net.image(1, 0), np.empty((MB, 0, 0), f32), net.input([ints(0)]))
    with pytest.raises(lowbit.LimitExceededError, match=rf"{op}.*\d{{9}} more bytes are needed"):
        load(net, y, limit=8 * MB)
