"""docs/operators.md, against the registry and ONNX's own list."""

import re
from pathlib import Path

import onnx
from conformance import LEFT_OUT_OPERATORS, collect, exception_for, refusal
from importer_tables import REGISTRY

ROOT = Path(__file__).parents[4]
STANDARD = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}


def listed(heading, column, page="operators.md"):
    section = (ROOT / "docs" / page).read_text().split(f"## {heading}")[1].split("\n## ")[0]
    cells = [line.split("|")[column] for line in section.splitlines() if line.startswith("| ")]
    return sorted(name for cell in cells for name in re.findall(r"`(\w+)`", cell))


def test_the_supported_operators_are_the_registrys():
    assert len(set(REGISTRY)) == len(REGISTRY)
    assert listed("Supported", 1) == sorted(name for domain, name in REGISTRY if not domain)
    assert listed("Supported", 1, "ort-operators.md") == sorted(n for d, n in REGISTRY if d)


def test_the_rest_of_the_default_domain_is_listed_as_refused():
    assert listed("Refused", 2) == sorted(STANDARD - {n for domain, n in REGISTRY if not domain})


def test_conformance_leaves_out_just_the_refused_operators():
    left_out = "|".join(LEFT_OUT_OPERATORS.values())
    assert listed("Refused", 2) == sorted(n for n in STANDARD if re.fullmatch(left_out, n))


def test_the_counts_are_those_of_the_conformance_test():
    in_scope = [case for case in collect() if not refusal(case)]
    failing = sum(bool(exception_for(case)) for case in in_scope)
    page = (ROOT / "docs/operators.md").read_text()
    version = re.match(r"\d+\.\d+", onnx.__version__)[0]
    assert f"| Cases of onnx {version} | Count |" in page
    counts = [int(count.replace(",", "")) for count in re.findall(r"\| ([\d,]+) \|$", page, re.M)]
    assert counts == [len(in_scope) - failing, failing, len(collect()) - len(in_scope)]
