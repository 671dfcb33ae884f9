"""Writes the cache fuzzer's seeds into a folder: small files of packed weights, without seals."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx.parser

import lowbit

SEAL_BYTES = 32
GRAPHS = {
    "product": "y = MatMul(x, w)",
    "folded": "negated = Neg(w)  y = MatMul(x, negated)",
    "table": "rows = Cast <to = 7> (x)  y = Gather(w, rows)",
}

if __name__ == "__main__":
    seeds = Path(sys.argv[1])
    seeds.mkdir(parents=True, exist_ok=True)
    weights = np.arange(256, dtype=np.float32).reshape(16, 16)
    for name, nodes in GRAPHS.items():
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["" : 17]> g (float[16] x) => (float[] y) {{{nodes}}}'
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        with tempfile.TemporaryDirectory() as folder:
            session = lowbit.InferenceSession(model.SerializeToString(), weight_cache=folder)
            (seeds / name).write_bytes(session.weight_cache.file.read_bytes()[:-SEAL_BYTES])
