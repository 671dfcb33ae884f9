"""Checks that the objects of each back end export their constant tables and nothing else.

The linker may hand any other shared symbol, wide instructions and all, to a caller on a CPU that
lacks them, and a dynamic initialiser runs on every CPU. Usage: check_symbols.py BUILD_FOLDER
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import compile_commands

INITIALISERS = ("_GLOBAL__sub_I", "__cxx_global_var_init", "guard variable for")
# A table of function pointers needs relocation, so nm counts it as data.
DATA = ("D", "R")


def faults(object_file: Path, backend: str) -> Iterator[str]:
    listing = subprocess.check_output(
        ["nm", "--demangle", "--defined-only", object_file], text=True
    )
    for line in listing.splitlines():
        _, kind, name = line.split(maxsplit=2)
        is_shared = kind.isupper() or kind in "uvw"
        is_table = kind in DATA and name.startswith(f"lowbit::kernels::{backend}::")
        if name.startswith(INITIALISERS):
            yield f"has a dynamic initialiser: {name}"
        elif is_shared and not is_table:
            yield f"exports {name}"


if __name__ == "__main__":
    bodies = [unit for unit in compile_commands.read(Path(sys.argv[1])) if unit.backend]
    if not bodies:
        sys.exit(f"{sys.argv[1]} compiles no back end")
    found = [
        f"{body.source} ({body.backend}) {fault}"
        for body in bodies
        for fault in faults(body.output, str(body.backend))
    ]
    print("\n".join(found) or f"{len(bodies)} back-end objects export only their tables.")
    sys.exit(bool(found))
