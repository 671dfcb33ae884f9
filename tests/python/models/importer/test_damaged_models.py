"""A seeded sweep of damaged models. LOWBIT_SWEEP=seed,count makes another or a longer one."""

import os
import sys
from collections import Counter, defaultdict
from random import Random

import numpy as np
import pytest
from conformance import collect, refusal
from damaging import damaged, try_all
from random_graphs import RandomNet


def valid_models():
    """Groups of a name, a model and its inputs: ONNX's cases by operator, and graphs for passes."""
    by_operator = defaultdict(list)
    for case in sorted(collect(), key=lambda case: case.name):
        inputs, nodes = case.data_sets[0][0], case.model.graph.node
        is_fed = any(not isinstance(x, list | None) or x for x in inputs)
        if is_fed and not refusal(case) and sum(getattr(x, "size", 0) for x in inputs) < 5000:
            group = nodes[0].op_type if len(nodes) == 1 else "several"
            by_operator[group].append((case.name, case.model, inputs))
    nets = [RandomNet(seed, exact=False, quantized=seed % 4 > 0) for seed in range(20)]
    graphs = [[("graph", net.model(net.made[-1].name), [*net.feeds.values()])] for net in nets]
    return [*by_operator.values(), *graphs]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_a_damaged_model_is_refused_or_runs_within_the_memory_limit(tmp_path):
    seed, count = map(int, os.environ.get("LOWBIT_SWEEP", "0,5000").split(","))
    random, groups = Random(seed), valid_models()
    originals = [random.choice(random.choice(groups)) for _ in range(count)]
    cases = [damaged(random, model, inputs) for _, model, inputs in originals]

    outcomes = try_all(cases, tmp_path)

    faults = []
    for index, outcome in enumerate(outcomes):
        if outcome not in ("ran", "refused", "stopped"):
            path = tmp_path / f"{index}.{originals[index][0]}.onnx"
            path.write_bytes(cases[index][0])
            np.savez(path.with_suffix(".npz"), **cases[index][1])
            faults.append(f"{path}: {outcome}")
    assert not faults, "\n".join(faults)
    counts = Counter(outcomes)
    assert min(counts["ran"], counts["refused"]) > count / 5
