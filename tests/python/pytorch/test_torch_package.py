"""The example, and how lowbit.torch is found."""

import os
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.pytorch

ROOT = Path(__file__).parents[3]


@pytest.mark.filterwarnings("ignore")
def test_the_example(tmp_path, capsys):
    runpy.run_path(ROOT / "examples" / "pytorch_model.py")["main"](str(tmp_path / "model.onnx"))
    printed = capsys.readouterr().out
    errors = [float(each) for each in re.findall(r"([\d.]+)% error", printed)]
    assert len(errors) == 3 and max(errors) < 3
    assert "In PyTorch: 0 operators" in printed


def test_the_entry_point_needs_no_import(tmp_path):
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    installed = tmp_path / "lowbit_entry-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: lowbit_entry\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(
        f"[torch_dynamo_backends]\nlowbit = {groups['torch_dynamo_backends']['lowbit']}\n"
    )
    code = """if True:
        import torch
        double = torch.compile(lambda x: x * 2, backend="lowbit")
        print(double(torch.ones(1)).item())
        import lowbit
        print(lowbit.torch.explain(double, torch.ones(1)).sessions)
    """
    paths = {"PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(tmp_path)])}
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | paths
    )
    assert result.stdout == "2.0\n1\n", result.stderr
