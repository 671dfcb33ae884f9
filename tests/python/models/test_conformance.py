"""ONNX's own node cases, through lowbit.backend."""

import re

import pytest
from conformance import collect, refusal, run_case

import lowbit

# Cases that are in scope and fail.
EXCEPTIONS = {
    r"test_not_\dd": "the model is of opset 1",
    "test_cast(like)?_FLOAT(16)?_to_U?INT4(_expanded)?": "casts out of range are undefined",
    "test_logsoftmax_small_log_probability_.*_expanded(_ver18)?": (
        "the nodes as written round the result to 0, in onnx.reference too"
    ),
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the expected values count ceil_mode's overhang as padding"
    ),
    "test_attention_4d_causal_fp16_expanded": "two results are 2 ULP of f16 off, above 1e-3",
}

CASES = collect()
IN_SCOPE = [case for case in CASES if not refusal(case)]


def exception_for(case):
    return next((why for names, why in EXCEPTIONS.items() if re.fullmatch(names, case.name)), None)


@pytest.mark.parametrize("case", IN_SCOPE, ids=lambda case: case.name)
def test_in_scope(case, request):
    if reason := exception_for(case):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    run_case(case)


@pytest.mark.parametrize("case", [c for c in CASES if refusal(c)], ids=lambda case: case.name)
def test_out_of_scope_is_refused_by_name(case):
    with pytest.raises(lowbit.UnsupportedError, match=refusal(case)):
        # Training mode can be an input, which only a run shows.
        run_case(case) if "training mode" in refusal(case) else lowbit.backend.prepare(case.model)


def test_at_least_98_percent_pass():
    """All but the exceptions must pass above, so counting those is enough."""
    passing = [case for case in IN_SCOPE if not exception_for(case)]
    assert len(IN_SCOPE) > len(CASES) / 2
    assert 100 * len(passing) >= 98 * len(IN_SCOPE)
