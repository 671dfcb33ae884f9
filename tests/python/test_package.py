import os
import re
import subprocess
import sys
from pathlib import Path

import lowbit


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )


def test_import_loads_nothing_but_numpy():
    result = python(
        "import sys, numpy; before = set(sys.modules); import lowbit\n"
        "print({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names"
        " - {'numpy'})"
    )
    assert result.stdout == "{'lowbit'}\n"


def test_version_is_cmakes():
    text = (Path(__file__).parents[2] / "CMakeLists.txt").read_text()
    assert lowbit.__version__ == re.search(r"project\(lowbit VERSION (\S+)", text)[1]


def test_the_environment_caps_the_back_end():
    available = lowbit.cpu_info().available
    assert available[0] == "scalar"
    for isa in available:
        assert (
            python("import lowbit; print(lowbit.cpu_info().isa)", LOWBIT_ISA=isa).stdout
            == f"{isa}\n"
        )


def test_an_unknown_back_end_is_not_blamed_on_the_model():
    result = python("import lowbit; lowbit.InferenceSession(b'')", LOWBIT_ISA="mmx")
    assert 'InvalidArgumentError: LOWBIT_ISA is "mmx"' in result.stderr


def test_an_unknown_back_end_is_an_error():
    result = python("import lowbit; lowbit.cpu_info()", LOWBIT_ISA="mmx")
    assert 'InvalidArgumentError: LOWBIT_ISA is "mmx"' in result.stderr
