"""The checks in tools/ must catch what they are for."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / "tools"


def run_tool(name, folder):
    return subprocess.run([sys.executable, TOOLS / name, folder], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("path", "header", "fault"),
    [
        ("src/ops/a.cpp", "kernels/table.h", None),
        ("src/kernels/add/a.cpp", "ops/step.h", "kernels may not include"),
        ("src/base/a.h", "lowbit/tensor.h", "belongs to tensor"),
        ("src/base/a.h", "base/../ops/step.h", "must be spelled"),
        ("src/graph/a.h", "ops/step.h", None),
        ("src/graph/a.h", "ops/conv/window.h", "must know nothing"),
        ("src/runtime/a.h", "import/formats.h", "runtime may not include"),
        ("src/import/onnx/a.h", "kernels/table.h", "must know nothing"),
        ("src/import/onnx/a.h", "import/onnx/b.h", None),
        ("src/import/gguf/a.h", "import/onnx/b.h", "only the importer of onnx"),
        ("src/api/a.cpp", "import/onnx/b.h", "only the importer of onnx"),
        ("src/nodes/misc/a.h", "base/error.h", "not a family"),
        ("src/misc/a.h", "base/error.h", "not a layer"),
        ("include/lowbit/a.h", "base/error.h", "a public header may not"),
    ],
)
def test_layer_check(tmp_path, path, header, fault):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f'#include <vector>\n#include "{header}"\n')
    result = run_tool("check_layers.py", tmp_path)
    assert result.returncode == (fault is not None)
    assert (fault or "in order") in result.stdout


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("static int twice(int x) { return 2 * x; }", None),
        ("int twice(int x) { return 2 * x; }", "exports twice(int)"),
        ("inline int twice(int x) { return 2 * x; }", "exports twice(int)"),
        ("int f(); static int k = f(); static int twice(int x) { return k * x; }", "initialiser"),
    ],
)
def test_symbol_check(tmp_path, code, fault):
    table = "namespace lowbit::kernels::wide { extern int (*const table)(int) = twice; }"
    (tmp_path / "body.cpp").write_text(f"{code}\n{table}\n")
    command = "c++ -std=c++20 -DLOWBIT_ISA=wide -o body.o -c body.cpp"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    entry = {"file": "body.cpp", "directory": str(tmp_path), "command": command}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    result = run_tool("check_symbols.py", tmp_path)
    assert result.returncode == (fault is not None)
    assert (fault or "only their tables") in result.stdout


@pytest.mark.parametrize(
    ("folder", "function", "is_fault"),
    [
        ("lowbit.dir", "exp", True),
        ("lowbit.dir", "sinf", True),
        ("lowbit.dir", "log1pl", True),
        ("lowbit.dir", "floor", False),
        ("lowbit.dir", "logb", False),
        ("lowbit_tests.dir", "exp", False),
    ],
)
def test_symbol_check_finds_inexact_functions(tmp_path, folder, function, is_fault):
    (tmp_path / folder).mkdir()
    (tmp_path / "body.cpp").write_text("")
    (tmp_path / "a.cpp").write_text(f"double f(double x) {{ return __builtin_{function}(x); }}\n")
    entries = []
    for file, options in ("body.cpp", "-DLOWBIT_ISA=wide -o body.o"), ("a.cpp", f"-o {folder}/a.o"):
        command = f"c++ {options} -c {file}"
        subprocess.run(command.split(), cwd=tmp_path, check=True)
        entries.append({"file": file, "directory": str(tmp_path), "command": command})
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
    result = run_tool("check_symbols.py", tmp_path)
    assert result.returncode == is_fault
    assert (f"a.cpp calls the C library's {function};" in result.stdout) == is_fault
