"""Constant weights behind DequantizePacked stay in their blocks."""

import gguf
import numpy as np
import pytest
from digest_language import BLOCK_TYPES, random_blocks
from onnx import TensorProto, helper, numpy_helper

import lowbit


@pytest.mark.parametrize("kind", BLOCK_TYPES.split())
def test_products_and_tables_read_the_blocks(kind):
    (blocks, _), weights = random_blocks(gguf.GGMLQuantizationType[kind], (21, 512))
    options = {"format": f"gguf:{kind.lower()}", "shape": weights.shape}
    nodes = [
        helper.make_node("DequantizePacked", ["blocks"], ["w"], **options),
        helper.make_node("Gather", ["w", "rows"], ["x"]),
        helper.make_node("Transpose", ["w"], ["swapped"]),
        helper.make_node("MatMul", ["x", "swapped"], ["y"]),
        helper.make_node("Gemm", ["x", "w"], ["z"], transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "tied",
        [helper.make_tensor_value_info("rows", TensorProto.INT64, [3])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xyz"],
        [numpy_helper.from_array(blocks.ravel(), "blocks")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 29)])
    session = lowbit.InferenceSession(model.SerializeToString())
    rows = np.int64([20, 0, 7])
    x, y, z = session.run(None, {"rows": rows})
    np.testing.assert_array_equal(x, weights[rows])
    np.testing.assert_allclose(y, np.float64(x) @ weights.T, atol=2e-6)
    np.testing.assert_array_equal(z, y)
    kernels = [node.kernel.split("/")[0] for node in session.describe()]
    assert kernels == ["packed-gather", *[f"{kind.lower()}-gemm"] * 2]
