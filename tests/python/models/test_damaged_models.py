"""A seeded sweep of damaged models. LOWBIT_SWEEP=seed,count makes another or a longer one."""

import os
import sys
from collections import Counter, defaultdict
from random import Random

import numpy as np
import pytest
from conformance import collect, refusal
from damaging import damaged, try_all


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_a_damaged_model_is_refused_or_runs_within_the_memory_limit(tmp_path):
    seed, count = map(int, os.environ.get("LOWBIT_SWEEP", "0,5000").split(","))
    random = Random(seed)
    # Each operator gets an equal share, however many cases it has.
    by_operator = defaultdict(list)
    for case in collect():
        inputs = case.data_sets[0][0]
        if inputs and not refusal(case) and sum(getattr(x, "size", 0) for x in inputs) < 5000:
            nodes = case.model.graph.node
            by_operator[nodes[0].op_type if len(nodes) == 1 else "several"].append(case)
    groups = [sorted(by_operator[op], key=lambda case: case.name) for op in sorted(by_operator)]
    originals = [random.choice(random.choice(groups)) for _ in range(count)]
    cases = [damaged(random, each.model, each.data_sets[0][0]) for each in originals]

    outcomes = try_all(cases, tmp_path)

    faults = []
    for index, outcome in enumerate(outcomes):
        if outcome not in ("ran", "refused", "stopped"):
            path = tmp_path / f"{index}.{originals[index].name}.onnx"
            path.write_bytes(cases[index][0])
            np.savez(path.with_suffix(".npz"), **cases[index][1])
            faults.append(f"{path}: {outcome}")
    assert not faults, "\n".join(faults)
    counts = Counter(outcomes)
    assert min(counts["ran"], counts["refused"]) > count / 5
