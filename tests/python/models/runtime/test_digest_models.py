"""Equal digests mean little unless the models reach the kernels and give varied results."""

import re
import sys

import compare_digests
import digest_models
import numpy as np
import pytest

import lowbit

MODELS = digest_models.build_all()
KERNELS = {
    "cnn.f32": {"gemm", "winograd-4x4", "depthwise"},
    "cnn.f16": {"gemm", "winograd-4x4", "depthwise"},
    "cnn.int8": {"gemm", "grouped", "depthwise-interleaved"},
    "transformer.f32": {"attention", "normalization"},
    "transformer.f16": {"attention", "normalization"},
    "transformer.int8": {"gemm"},
    "transformer.dynamic": {"dynamic-gemm"},
    "transformer.w4": {"w4-gemm", "w4-integer", "w4-row"},
    "transformer.w8": {"w8-gemm", "w8-integer", "w8-row"},
}


def load(name):
    model, feeds = MODELS[name]
    return lowbit.InferenceSession(model.SerializeToString(), threads=1), feeds


@pytest.mark.parametrize("name", KERNELS)
def test_a_network_runs_its_kernels_and_keeps_its_signal(name):
    session, feeds = load(name)
    nodes = session.profile({key: feed[:1] for key, feed in feeds.items()}, runs=1)
    assert KERNELS[name] <= {part for node in nodes for part in re.split("[+/]", node.kernel)}
    output = session.run(None, feeds)[0]
    assert np.isfinite(output).all()
    assert len(np.unique(output)) > 100


@pytest.mark.parametrize("name", ["odd.f32", "odd.f16"])
def test_odd_values_reach_the_outputs(name):
    session, feeds = load(name)
    floats = [output.ravel() for output in session.run(None, feeds) if output.dtype.kind == "f"]
    values = np.concatenate(floats)
    assert np.isnan(values).any()
    assert np.isinf(values).any()
    assert np.signbit(values[values == 0]).any()
    assert np.any((values != 0) & (np.abs(values) < np.finfo(values.dtype).tiny))


@pytest.mark.parametrize("name", ["functions.f64", "functions.f32", "functions.f16"])
def test_each_function_gives_varied_results(name):
    session, feeds = load(name)
    for output in session.run(None, feeds):
        assert len(np.unique(output[np.isfinite(output)])) > 30


@pytest.mark.parametrize(
    "name", [n for n in MODELS if n.startswith(("signals", "noise", "geometry", "ort"))]
)
def test_the_rarer_operators_give_varied_results(name):
    session, feeds = load(name)
    for output in session.run(None, feeds):
        assert np.isfinite(output).all()
        assert len(np.unique(output)) > 1


def test_the_comparison_finds_other_bytes_and_other_back_ends():
    case = compare_digests.Case("model", ["1"], [], {"y": "0a", "z": "0b"})

    def faults(line):
        return list(case.faults("neon", [sys.executable, "-c", f"print('{line}')"]))

    assert faults("neon 0a 0b") == []
    assert faults("neon 0a 0c") == ["model, run 1: other bytes in z"]
    assert faults("scalar 0a 0b") == ["model ran on scalar"]
