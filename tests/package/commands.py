"""Running programs as a user would, and reading what they built."""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# These would let the checkout, or the make that runs the checks, show through.
HIDDEN = ("MAKEFLAGS", "PYTHONPATH", "VIRTUAL_ENV")


class CheckError(Exception):
    pass


def require(condition: object, fault: str) -> None:
    if not condition:
        raise CheckError(fault)


def run(*command: object, status: int = 0, cwd: Path | None = None, **variables: object) -> str:
    """What the command prints, on both streams. `variables` join its environment."""
    words = [str(word) for word in command]
    environment = {name: value for name, value in os.environ.items() if name not in HIDDEN}
    environment |= {name: str(value) for name, value in variables.items()}
    result = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    output = result.stdout + result.stderr
    require(result.returncode == status, f"{shlex.join(words)} gave {result.returncode}\n{output}")
    return output


def visible_symbols(library: Path, table: str, bindings: tuple[str, ...]) -> set[str]:
    listing = run("readelf", "--wide", "--demangle", table, library)
    rows = (line.split(maxsplit=7) for line in listing.splitlines())
    return {
        row[7]
        for row in rows
        if len(row) == 8 and row[4] in bindings and row[5] == "DEFAULT" and row[6] != "UND"
    }


def exported_symbols(library: Path) -> set[str]:
    return visible_symbols(library, "--dyn-syms", ("GLOBAL", "WEAK", "UNIQUE"))
