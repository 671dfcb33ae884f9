"""Every kind of weights, through the cache on disk."""

import digest_models
import numpy as np
import onnx.parser
import pytest
from tflite_building import Graph, levels, normal

import lowbit

MODELS = digest_models.build_all()
SIZE = 256
X = normal(3, SIZE)


def stored_bytes(model, feeds, folder):
    """Checks that both loads give the bits of one without a cache."""

    def results(outcome, **options):
        session = lowbit.InferenceSession(model, lowbit.SessionOptions(seed=1, **options))
        assert session.weight_cache.outcome == outcome, session.weight_cache.problem
        named = dict(zip([each.name for each in session.get_inputs()], feeds, strict=True))
        outputs = session.run(None, named)
        bits = [each.tobytes() for each in outputs]
        for each in outputs:
            each.fill(0)  # It must not be the mapped memory, which cannot be written.
        return bits

    expected = results("off")
    assert results("written", weight_cache=folder) == expected
    assert results("found", weight_cache=folder) == expected
    return sum(file.stat().st_size for file in folder.iterdir())


@pytest.mark.parametrize("name", MODELS)
def test_whole_models(name, tmp_path):
    model, feeds = MODELS[name]
    stored_bytes(model.SerializeToString(), [feeds[x.name] for x in model.graph.input], tmp_path)


FLOATS = normal(SIZE, SIZE)
BYTES = {"w": levels(np.int8, SIZE, SIZE), "s": np.abs(normal(SIZE))}
FORMS = {
    "product": ("y = MatMul(x, w)", {"w": FLOATS}),
    "halves": ("f = Cast <to = 1> (w)  y = MatMul(x, f)", {"w": FLOATS.astype(np.float16)}),
    "folded": ("n = Neg(w)  t = Transpose(n)  y = MatMul(x, t)", {"w": FLOATS}),
    "twice": ("h = MatMul(x, w)  y = MatMul(h, w)", {"w": FLOATS}),
    "output": ("y = Neg(w)", {"w": FLOATS}),
    "weights alone": ("f = DequantizeLinear(w, s)  y = MatMul(x, f)", BYTES),
    "table": (
        "i = Cast <to = 7> (x)  f = DequantizeLinear <axis = 0> (w, s)  y = Gather(f, i)",
        BYTES,
    ),
    "dynamic": ("q, a, z = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, z)", BYTES),
    "4 bits": (
        "y = com.microsoft.MatMulNBits <K = 256, N = 256, block_size = 32> (x, w, s, z)",
        {"w": levels(np.uint8, SIZE, 8, 16), "s": normal(SIZE, 8), "z": levels(np.uint8, SIZE, 4)},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_onnx_weights_are_stored_in_one_form(form, tmp_path):
    nodes, constants = FORMS[form]
    kind = "int32" if form == "dynamic" else "float"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        form (float[3, {SIZE}] x) => ({kind}[] y) {{ {nodes} }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    size = sum(each.nbytes for each in constants.values())
    assert 0.9 * size < stored_bytes(model.SerializeToString(), [X], tmp_path) < 1.25 * size


@pytest.mark.parametrize("form", ["float", "dynamic", "int8"])
def test_tflite_weights_are_stored_in_one_form(form, tmp_path):
    graph = Graph()
    x = graph.input(levels(np.int8, 3, SIZE), 0.1) if form == "int8" else graph.input(X)
    matrix = FLOATS if form == "float" else BYTES["w"]
    w = graph.constant(matrix) if form == "float" else graph.constant(matrix, 0.001)
    graph.op("FULLY_CONNECTED", x, w, options="FullyConnected")
    stored = stored_bytes(graph.giving().serialized(), graph.feeds, tmp_path)
    assert matrix.nbytes < stored < 1.25 * matrix.nbytes
