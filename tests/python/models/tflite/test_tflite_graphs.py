"""Models of several operators: control flow, state, and the patterns that converters write."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tflite_building import (
    RELU,
    TANH,
    Graph,
    LiteRT,
    assert_alike,
    check,
    ints,
    load,
    normal,
    operators,
    run,
)
from tflite_cases import lstm_weights, states

import lowbit


def test_if():
    graph, x = Graph(), normal(2, 3)
    for name in ("ADD", "MUL"):
        branch = Graph(graph)
        branch.op(name, branch.input(x), branch.input(x), options=name.title())
        branch.giving()
    inputs = graph.input([True]), graph.input(x), normal(2, 3, seed=1)
    graph.op(
        "IF", *inputs, out=graph.tensor(), options="If", thenSubgraphIndex=1, elseSubgraphIndex=2
    )
    check(graph)
    check(graph, [np.array([False]), x])


def loop():
    """Multiplies by a matrix as often as an input says."""
    graph = Graph()
    values = np.int32(0), np.int32(3), normal(2, 4), normal(4, 4)
    condition, body = Graph(graph), Graph(graph)
    count, limit, *_ = map(condition.input, values)
    condition.giving(condition.op("LESS", count, limit, out=condition.tensor(bool)))
    count, limit, x, weights = map(body.input, values)
    y = body.op(
        "FULLY_CONNECTED", x, weights, None, out=body.tensor(shape=(2, 4)), options="FullyConnected"
    )
    body.giving(body.op("ADD", count, np.int32(1), options="Add"), limit, y, weights)
    out = [graph.tensor(value.dtype, value.shape) for value in values]
    inputs = values[0], graph.input(values[1]), graph.input(values[2]), values[3]
    graph.op("WHILE", *inputs, out=out, options="While", condSubgraphIndex=1, bodySubgraphIndex=2)
    return graph


@pytest.mark.parametrize("trips", [0, 3])
def test_while(trips):
    check(loop(), [np.array(trips, np.int32), normal(2, 4)])


def composite(graph, x, subgraph):
    fields = {"name": "odml.any", "decompositionSubgraphIndex": subgraph, "compositeAttributes": []}
    return graph.op("STABLEHLO_COMPOSITE", x, options="StableHLOComposite", **fields)


def test_a_composite_runs_as_its_decomposition():
    graph, x = Graph(), normal(2, 3)
    inner = Graph(graph)
    inner.giving(inner.op("SQUARE", inner.input(x)))
    composite(graph, composite(graph, graph.input(x), 1), 1)
    assert_alike(run(load(graph), [x]), [x**4])


def test_endless_and_exponential_subgraphs_are_refused():
    graph = Graph()
    composite(graph, graph.input(normal(2)), 0)
    with pytest.raises(lowbit.LimitExceededError, match="nested more than 32 deep"):
        load(graph)
    graph = Graph()
    for level in [graph, *(Graph(graph) for _ in range(30))]:
        x = level.input(normal(2))
        for _ in range(2 if level.index < 30 else 0):
            x = composite(level, x, level.index + 1)
        level.giving(x)
    with pytest.raises(lowbit.LimitExceededError, match="more than 64 times its size"):
        load(graph)


def running_total():
    def handle(graph):
        return graph.op(
            "VAR_HANDLE",
            out=graph.tensor("RESOURCE"),
            options="VarHandle",
            sharedName="total",
            container="",
        )

    graph = Graph()
    start = Graph(graph)
    start.op("ASSIGN_VARIABLE", handle(start), np.float32([10, 20]), out=[])
    graph.op("CALL_ONCE", out=[], options="CallOnce", initSubgraphIndex=1)
    total = handle(graph)
    before = graph.op("READ_VARIABLE", total, out=graph.tensor(shape=[2]))
    after = graph.op("ADD", before, graph.input(np.float32([1, 2])), options="Add")
    graph.op("ASSIGN_VARIABLE", total, after, out=[])
    return graph.giving(graph.op("NEG", before), after)


def single_step(name):
    graph = Graph()
    x = graph.input(normal(2, 4))
    if name == "LSTM":
        inputs = *lstm_weights(graph, peepholes=True), *states(graph, 5, 5)
    elif name == "RNN":
        inputs = normal(5, 4), normal(5, 5), normal(5), *states(graph, 5)
    else:
        inputs = normal(6, 4), normal(6, 3), normal(3), *states(graph, 18)
    fields = (
        {"rank": 2, "fusedActivationFunction": RELU}
        if name == "SVDF"
        else {"fusedActivationFunction": TANH}
    )
    graph.op(name, x, *inputs, options=name, **fields)
    return graph


@pytest.mark.parametrize("name", ["variable", "LSTM", "RNN", "SVDF"])
def test_state_lasts_from_run_to_run(name):
    graph = running_total() if name == "variable" else single_step(name)
    session, litert = load(graph), LiteRT(graph)
    for seed in range(5):
        feeds = [normal(*graph.feeds[0].shape, seed=seed)]
        assert_alike(run(session, feeds), litert(feeds))


def test_only_whole_runs_change_the_state():
    session, feeds = load(running_total()), {"t2": np.float32([1, 2])}
    negated, total = (value.name for value in session.get_outputs())
    session.describe()
    session.profile(feeds, runs=2)
    with pytest.raises(lowbit.InvalidArgumentError):
        session.run(None, feeds, out={total: np.empty(3, np.float32)})
    session.run([total], feeds)[0][:] = 0
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: session.run([negated], feeds), range(98)))
    assert session.run([total], feeds)[0].tolist() == [110, 220]
    assert pickle.loads(pickle.dumps(session)).run([total], feeds)[0].tolist() == [11, 22]


@pytest.mark.parametrize("converter", ["torch", "keras"])
def test_a_written_out_layer_norm_is_one_node(converter):
    graph, is_keras = Graph(), converter == "keras"
    x = graph.input(normal(1, 6, 8) + 3)

    def op(name, *inputs):
        return graph.op(name, *inputs, options=name.title())

    def mean(values):
        axes = ints(-1) if is_keras else ints(0, 2)
        return graph.op("MEAN", values, axes, options="Reducer", keepDims=is_keras)

    def column(values):
        return values if is_keras else graph.op("RESHAPE", values, ints(1, 6, 1))

    middle = mean(x)
    variance = mean(graph.op("SQUARED_DIFFERENCE", x, column(middle)))
    factor = graph.op("RSQRT", op("ADD", variance, np.float32(1e-3)))
    if is_keras:
        factor = op("MUL", factor, normal(8))
    shift = op("SUB", normal(8, seed=1) if is_keras else np.float32(0), op("MUL", factor, middle))
    op("ADD", op("MUL", x, column(factor)), column(shift))
    assert len(operators(check(graph))) == 1


def test_attention_between_reshapes_is_one_node():
    graph = Graph()

    def heads(seed, order, *shape):
        x = graph.op("TRANSPOSE", graph.input(normal(1, 5, 3, 4, seed=seed)), ints(*order))
        return graph.op("RESHAPE", x, ints(3, *shape))

    operands = heads(0, (0, 2, 1, 3), 5, 4), heads(1, (0, 2, 3, 1), 4, 5)
    scores = graph.op("BATCH_MATMUL", *operands, options="BatchMatMul")
    scores = graph.op("ADD", scores, graph.input(normal(1, 1, 5, 5)), options="Add")
    weights = graph.op(
        "RESHAPE", graph.op("SOFTMAX", scores, options="Softmax", beta=1), ints(3, 5, 5)
    )
    mixed = graph.op("BATCH_MATMUL", weights, heads(2, (0, 2, 1, 3), 5, 4), options="BatchMatMul")
    graph.op("TRANSPOSE", graph.op("RESHAPE", mixed, ints(1, 3, 5, 4)), ints(0, 2, 1, 3))
    assert len(operators(check(graph))) == 1


def test_a_residual_of_another_rank_is_fused():
    graph = Graph()
    x = graph.input(normal(1, 6, 8))
    y = graph.op("FULLY_CONNECTED", x, normal(8, 8), normal(8), options="FullyConnected")
    graph.op("ADD", y, x, options="Add")
    assert len(operators(check(graph))) == 1


def test_a_shape_computed_from_a_free_batch():
    graph = Graph()
    x = graph.input(normal(1, 3, 4), shapeSignature=[-1, 3, 4])
    sizes = graph.op("SHAPE", x, out=graph.tensor(np.int32, [3]), options="Shape", outType=2)
    batch = graph.op(
        "STRIDED_SLICE", sizes, ints(0), ints(1), ints(1), options="StridedSlice", shrinkAxisMask=1
    )
    target = graph.op(
        "PACK", batch, np.int32(12), out=graph.tensor(np.int32, [2]), options="Pack", valuesCount=2
    )
    graph.op("RESHAPE", x, target, out=graph.tensor(shape=[1, 12], shapeSignature=[-1, 12]))
    session = check(graph, [normal(5, 3, 4)])
    assert [value.shape for value in session.get_inputs()] == [[None, 3, 4]]
    assert [value.shape for value in session.get_outputs()] == [[None, 12]]
