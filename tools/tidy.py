"""Runs clang-tidy on every source of a build.

In a build that compiles each folder as one file, it checks those files, in a third of the time. The
checks for unused declarations and repeated includes see only sources that are compiled alone.

Kernel bodies are checked for the widest back end that compiles them. Each back end also gets its
shortest body that uses the vector layer, so that its headers in src/simd are checked too.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import compile_commands
from compile_commands import Compilation

ROOT = Path(__file__).resolve().parents[1]


def is_united(unit: Compilation) -> bool:
    return unit.source.parent.name == "unity"


def choose(build: Path) -> list[Compilation]:
    units = [
        unit
        for unit in compile_commands.read(build)
        if unit.source.is_relative_to(ROOT)
        and (is_united(unit) or unit.source.relative_to(ROOT).parts[0] not in (".venv", "build"))
    ]
    # Back ends come slowest first, so the last compilation of each source stays.
    widest = {unit.source: unit for unit in units}
    vectorised = [unit for unit in units if '"kernels/body.h"' in unit.source.read_text()]
    vectorised.sort(key=lambda unit: -unit.source.stat().st_size)
    shortest = {unit.backend: unit for unit in vectorised}
    return [unit for unit in units if unit in (widest[unit.source], shortest.get(unit.backend))]


def check(clang_tidy: str, unit: Compilation) -> bool:
    # The build's compiler judges warnings; it may also take flags that clang does not know.
    flags = [flag for flag in unit.arguments[1:] if flag not in ("-Werror", str(unit.source))]
    flags = [flag for flag in flags if "reorder-blocks" not in flag]
    options = ["--checks=-bugprone-suspicious-include"] if is_united(unit) else []
    result = subprocess.run(
        [
            clang_tidy,
            "--quiet",
            f"--config-file={ROOT}/.clang-tidy",
            *options,
            unit.source,
            "--",
            *flags,
        ],
        cwd=unit.directory,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="check only these")
    parser.add_argument("--clang-tidy", default="clang-tidy-22")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()

    units = [
        unit
        for unit in choose(args.build)
        if any(unit.source.is_relative_to(path.resolve()) for path in args.paths)
    ]
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = sum(pool.map(lambda unit: check(args.clang_tidy, unit), units))
    print(f"clang-tidy: {passed} of {len(units)} sources are clean.")
    return 0 if units and passed == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
