"""ONNX's own node cases, through lowbit.backend."""

import pytest
from conformance import collect, exception_for, refusal, run_case

import lowbit

CASES = collect()
IN_SCOPE = [case for case in CASES if not refusal(case)]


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
