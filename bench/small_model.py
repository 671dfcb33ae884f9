"""Times what a call costs, on a row of 16 floats.

One model has three nodes: MatMul, Tanh and Softmax. A run of it builds its map of feeds and returns
a new output. The other is a built graph of one MatMul, beside the operator's own plan. The exit
status is 1 if the first takes 5 microseconds or more from C++, if the second takes 1 more than the
plan, or if an output is wrong. It needs the probes that `make bench` builds.
"""

import statistics
import timeit
from collections.abc import Iterator

import numpy as np

import lowbit
import probes
import report
from operator_race.cases import floats
from parts import Arguments, Measurement, Measurements, Part, matching

SIZE, RUNS = 16, 20_000
MOST_SECONDS, MOST_OVERHEAD = 5e-6, 1e-6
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
    products = [probes.time_product(weights, x, THREADS[name], RUNS) for _ in range(args.rounds)]
    right &= all(np.allclose(y, x.astype(np.float64) @ weights, atol=1e-6) for _, y in products)
    session = lowbit.InferenceSession(model(weights), threads=THREADS[name])
    python = timeit.repeat(lambda: session.run(None, {"x": x}), number=RUNS, repeat=args.rounds)
    return {
        "rounds": [seconds for seconds, _ in trials],
        "python": statistics.median(python) / RUNS,
        "product": np.median([seconds for seconds, _ in products], axis=0).tolist(),
        "right": right,
    }


def misses(_name: str, case: Measurement) -> Iterator[str]:
    if not case["right"]:
        yield "the output is wrong"
    if (seconds := statistics.median(case["rounds"])) >= MOST_SECONDS:
        yield f"a run takes {report.microseconds(seconds)} microseconds"
    plan, into, _ = case["product"]
    if into - plan >= MOST_OVERHEAD:
        yield f"a graph of one operator adds {report.microseconds(into - plan)} microseconds"


def render(measured: Measurements) -> str:
    def row(name: str, case: Measurement) -> list[str]:
        run, (plan, into, named) = statistics.median(case["rounds"]), case["product"]
        cells = [(run, run >= MOST_SECONDS), (case["python"], False), (plan, False)]
        cells += [(into, into - plan >= MOST_OVERHEAD), (named, False)]
        return [name, *(report.bold_if(missed, f"{t * 1e6:.2f}") for t, missed in cells)]

    heads = [
        "Three nodes, C++",
        "Three nodes, Python",
        "MatMul's plan",
        "Built, `run_into`",
        "Built, `run`",
    ]
    return report.table(["Microseconds a call", *heads], (row(*each) for each in measured.items()))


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
