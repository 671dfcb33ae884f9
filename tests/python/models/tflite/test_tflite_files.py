"""The file itself: signatures, ways to store constants, refusals and damage."""

import pickle
import random

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from tflite_building import Graph, assert_alike, check, levels, load, normal, run, table
from tflite_cases import CASES, ENCODINGS, PRODUCTS, product

import lowbit


def two_signatures():
    graph = Graph()
    graph.model.signatureDefs = []
    for key, name, each in [("negate", "NEG", graph), ("square", "SQUARE", Graph(graph))]:
        x = each.input(normal(3))
        each.giving(each.op(name, x))
        inputs = [table("TensorMap", name="x", tensorIndex=x)]
        outputs = [table("TensorMap", name=f"{key}d", tensorIndex=each.table.outputs[0])]
        fields = {"signatureKey": key, "subgraphIndex": each.index}
        graph.model.signatureDefs.insert(
            0, table("SignatureDef", inputs=inputs, outputs=outputs, **fields)
        )
    return graph


def test_signatures(tmp_path):
    path, x = tmp_path / "two.tflite", normal(3)
    path.write_bytes(two_signatures().serialized())
    main = lowbit.InferenceSession(path)
    assert_alike(main.run(["negated"], {"x": x}), [-x])
    assert main.get_modelmeta().graph_name == "negate"
    assert main.get_modelmeta().custom_metadata_map == {"tflite.signatures": "square,negate"}
    other = pickle.loads(pickle.dumps(lowbit.InferenceSession(path, signature="square")))
    assert_alike(other.run(["squared"], {"x": x}), [x * x])
    with pytest.raises(lowbit.Error, match='no signature "cube"; it has "square", "negate"'):
        lowbit.InferenceSession(path, signature="cube")


def test_an_onnx_model_has_no_signature(relu):
    with pytest.raises(lowbit.Error, match="an ONNX model has none"):
        lowbit.InferenceSession(relu, signature="serving_default")


def test_inputs_and_outputs_report_their_scales_and_get_distinct_names():
    graph = Graph()
    x = graph.input(levels(np.int8, 1, 2), 0.5, -3, name="x")
    graph.giving(
        graph.op("QUANTIZE", x, out=graph.tensor(np.uint8, (), 0.25, 7, name="y")),
        graph.op("DEQUANTIZE", x, out=graph.tensor(name="y")),
    )
    session = check(graph)
    assert session.get_inputs() == [lowbit.NodeArg("x", "tensor(int8)", [1, 2], 0.5, -3)]
    assert session.get_outputs() == [
        lowbit.NodeArg("y", "tensor(uint8)", [1, 2], 0.25, 7),
        lowbit.NodeArg("y_1", "tensor(float)", [1, 2]),
    ]


def sparse_model():
    """[4, 6] in blocks of 2 x 3, of which the upper right and both lower ones are stored."""

    def compressed(field, kind, values):
        code = getattr(schema.SparseIndexVector, kind)
        return {f"{field}Type": code, field: table(kind, values=values)}

    graph = Graph()
    columns = compressed("arraySegments", "Uint8Vector", [0, 1, 3])
    columns |= compressed("arrayIndices", "Uint16Vector", [1, 0, 1])
    sizes = [{"denseSize": 2}, {"format": 1, **columns}, {"denseSize": 2}, {"denseSize": 3}]
    layout = table(
        "SparsityParameters",
        traversalOrder=[0, 1, 2, 3],
        blockMap=[0, 1],
        dimMetadata=[table("DimensionMetadata", **fields) for fields in sizes],
    )
    stored = graph.tensor(shape=(4, 6), buffer=graph.buffer(normal(18).tobytes()), sparsity=layout)
    graph.op("ADD", graph.input(normal(4, 6)), graph.op("DENSIFY", stored), options="Add")
    return graph


def test_a_sparse_constant():
    check(sparse_model())


def test_a_buffer_after_the_flatbuffer(tmp_path):
    graph, x, addend = Graph(), normal(3000), normal(3000, seed=1)
    graph.model.buffers.append(table("Buffer", offset=4096, size=addend.nbytes))
    graph.op("ADD", graph.input(x), graph.tensor(shape=[3000], buffer=1), options="Add")
    data, path = graph.serialized().ljust(4096, b"\0") + addend.tobytes(), tmp_path / "far.tflite"
    path.write_bytes(data)
    for model in (data, path):
        assert_alike(run(lowbit.InferenceSession(model), [x]), [x + addend])
    with pytest.raises(lowbit.InvalidModelError, match="truncated"):
        lowbit.InferenceSession(data[:-1])


def test_all_that_is_lacking_is_listed_at_once():
    graph = Graph()
    branch = Graph(graph)
    branch.giving(branch.op("MATRIX_DIAG", branch.input(normal(2))))
    x = graph.op("FlexErf", graph.input(normal(2)), custom=b"")
    x = graph.op("IF", x, options="If", thenSubgraphIndex=1, elseSubgraphIndex=1)
    graph.op("SKIP_GRAM", x, out=graph.tensor("STRING"))
    listed = 'MATRIX_DIAG, SKIP_GRAM, the custom operator "FlexErf", the type STRING'
    with pytest.raises(lowbit.UnsupportedError, match=listed):
        load(graph)


def test_an_error_names_the_operator():
    graph = Graph()
    graph.op("ADD", graph.input(normal(2)), graph.tensor(name="lost"), out=graph.tensor(name="sum"))
    with pytest.raises(lowbit.InvalidModelError, match=r'"sum" \(ADD\): tensor "lost": it is read'):
        load(graph)


def test_a_file_cut_anywhere_is_refused():
    data = sparse_model().serialized()
    for size in range(8, len(data) - 8):
        with pytest.raises(lowbit.InvalidModelError):
            lowbit.InferenceSession(data[:size], threads=1)


def test_a_damaged_model_runs_or_is_refused():
    """Most of a small file is offsets, indices and sizes, so any change reaches a check."""
    numbers = [0, 1, 2, 3, 4, 8, 33, 255, 65537, 2**27, 2**31 - 1, -1, -2, -100, -(2**31)]
    choices, options = random.Random(0), lowbit.SessionOptions()
    options.memory_limit = 32 << 20
    outcomes = set()
    graphs = [build() for build in (*CASES.values(), sparse_model, two_signatures)]
    for graph in graphs + [product(name, dtype) for name in PRODUCTS for dtype in ENCODINGS]:
        original = graph.serialized()
        for _ in range(20):
            data = bytearray(original)
            for _ in range(choices.choice([1, 1, 2, 3])):
                at = choices.randrange(len(data) // 4) * 4
                if choices.random() < 0.5:
                    data[at : at + 4] = choices.choice(numbers).to_bytes(4, "little", signed=True)
                else:
                    data[at + choices.randrange(4)] = choices.randrange(32)
            try:
                session = lowbit.InferenceSession(bytes(data), options, threads=1)
                names = (value.name for value in session.get_inputs())
                session.run(None, dict(zip(names, graph.feeds, strict=False)))
                outcomes.add(None)
            except lowbit.Error as error:
                outcomes.add(type(error))
    refusals = {lowbit.InvalidModelError, lowbit.UnsupportedError, lowbit.LimitExceededError}
    assert outcomes == {None, lowbit.InvalidArgumentError, *refusals}
