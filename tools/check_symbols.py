"""Checks the symbols of the library's objects. Usage: check_symbols.py BUILD_FOLDER

The objects of each back end must export their constant tables and nothing else. The linker may hand
any other shared symbol, wide instructions and all, to a caller on a CPU that lacks them, and a
dynamic initialiser runs on every CPU.

No object may call a function of the C library whose last bits differ between platforms.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import compile_commands

INITIALISERS = ("_GLOBAL__sub_I", "__cxx_global_var_init", "guard variable for")
# A table of function pointers needs relocation, so nm counts it as data.
DATA = ("D", "R")
LIBRARY_FOLDERS = {"lowbit.dir", "lowbit_loading.dir"}
# It also matches the names for other types, such as sinf, and the finite and vector forms of glibc.
INEXACT = re.compile(
    r"(_ZGV\w+_|_*)c?(exp(2|10|m1)?|log(2|10|1p)?|pow|a?(sin|cos|tan)h?|sincos|atan2|erfc?|cbrt"
    r"|hypot|[lt]gamma|[jy][01n])(f|l|f\d+x?)?(_r|_finite|_stret)?"
)


def inexact_calls(object_file: Path) -> Iterator[str]:
    listing = subprocess.check_output(["nm", "--undefined-only", object_file], text=True)
    for name in listing.split():
        if INEXACT.fullmatch(name):
            yield f"calls the C library's {name}; use base/math/functions.h"


def is_in_library(unit: compile_commands.Compilation) -> bool:
    is_object = unit.output.suffix == ".o"
    return is_object and (
        unit.backend is not None or not LIBRARY_FOLDERS.isdisjoint(unit.output.parts)
    )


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
    units = list(filter(is_in_library, compile_commands.read(Path(sys.argv[1]))))
    bodies = [unit for unit in units if unit.backend]
    if not bodies:
        sys.exit(f"{sys.argv[1]} compiles no back end")
    found = [
        f"{body.source} ({body.backend}) {fault}"
        for body in bodies
        for fault in faults(body.output, str(body.backend))
    ]
    found += [f"{unit.source} {fault}" for unit in units for fault in inexact_calls(unit.output)]
    print(
        "\n".join(found)
        or f"{len(bodies)} back-end objects export only their tables, "
        f"and none of {len(units)} objects calls an inexact function."
    )
    sys.exit(bool(found))
