"""Times a model of three nodes from C++: MatMul, Tanh and Softmax on a row of 16 floats.

A run builds its map of feeds and returns a new output. The exit status is 1 if it takes 5
microseconds or more, or if the output is wrong. It needs the probes that `make bench` builds.
"""

import statistics
from collections.abc import Iterator

import numpy as np

import probes
import report
from operator_race.cases import floats
from parts import Arguments, Measurement, Measurements, Part, matching

SIZE, RUNS = 16, 20_000
MOST_SECONDS = 5e-6
THREADS = {"one thread": 1, "two threads": 2}


def model(weights: np.ndarray) -> bytes:
    import onnx.parser

    parsed = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        small (float[1, {SIZE}] x) => (float[1, {SIZE}] y) {{
            product = MatMul(x, weights)
            bounded = Tanh(product)
            y = Softmax(bounded)
        }}""")
    parsed.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    return parsed.SerializeToString()


def measure(name: str, args: Arguments) -> Measurement:
    x, weights = floats((1, SIZE), seed=0), floats((SIZE, SIZE), seed=1) / SIZE
    trials = [probes.time_model(model(weights), x, THREADS[name], RUNS) for _ in range(args.rounds)]
    powers = np.exp(np.tanh(x.astype(np.float64) @ weights))
    right = all(np.allclose(y, powers / powers.sum(), rtol=1e-5, atol=0) for _, y in trials)
    return {"rounds": [seconds for seconds, _ in trials], "right": right}


def misses(_name: str, case: Measurement) -> Iterator[str]:
    if not case["right"]:
        yield "the output is wrong"
    if (seconds := statistics.median(case["rounds"])) >= MOST_SECONDS:
        yield f"a run takes {report.microseconds(seconds)} microseconds"


def render(measured: Measurements) -> str:
    times = {name: statistics.median(case["rounds"]) for name, case in measured.items()}
    rows = ([n, report.bold_if(t >= MOST_SECONDS, f"{t * 1e6:.2f}")] for n, t in times.items())
    return report.table(["Three nodes, from C++", "Microseconds a run"], rows)


PART = Part(
    __doc__,
    lambda args: matching(THREADS, args),
    measure,
    render,
    misses,
    rounds=9,
    packages=lambda _: [],
)

if __name__ == "__main__":
    PART.main()
