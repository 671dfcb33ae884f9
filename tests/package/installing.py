"""Clean virtual environments, and pip's builds of lowbit."""

import json
import os
import sys
from pathlib import Path

from commands import run


def new_environment(folder: Path) -> Path:
    run(sys.executable, "-m", "venv", folder)
    return folder


def pip(environment: Path, *arguments: object) -> None:
    """Runs the environment's pip beside it.

    pip builds in a new folder each time. With the compiler, flags and relative paths of build/dev,
    ccache, if it is in use, finds the library's objects all the same.
    """
    scratch = environment.parent
    run(
        environment / "bin/pip",
        *arguments,
        cwd=scratch,
        TMPDIR=scratch,
        CCACHE_BASEDIR=scratch,
        CXX=os.environ.get("CXX", "c++"),  # CMake's choice; scikit-build-core's would be g++.
        SKBUILD_BUILD_DIR="build/wheel",
        SKBUILD_CMAKE_DEFINE="LOWBIT_WERROR=ON",
    )


def install(environment: Path, requirement: object) -> None:
    pip(environment, "install", "--no-compile", requirement)


def check_demo(environment: Path) -> None:
    scratch = environment.parent
    origin = run(environment / "bin/python", "-c", "import lowbit; print(lowbit)", cwd=scratch)
    assert f"from '{environment}/" in origin

    output = run(environment / "bin/lowbit", "demo", "--json", "--threads", 1, cwd=scratch)
    result = json.loads(output)
    floats, integers = result["models"]["float32"], result["models"]["int8"]
    assert min(floats["accuracy"], integers["accuracy"]) > 0.9
    assert integers["bytes"] < floats["bytes"] / 2
