"""Reads the compile_commands.json of a CMake build."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Compilation:
    source: Path
    directory: Path
    arguments: list[str]

    @property
    def output(self) -> Path:
        return self.directory / self.arguments[self.arguments.index("-o") + 1]

    @property
    def backend(self) -> str | None:
        """The back end that a kernel body is compiled for; None for any other source."""
        flags = (argument.partition("=") for argument in self.arguments)
        return next((value for name, _, value in flags if name == "-DLOWBIT_ISA"), None)


def read(build: Path) -> list[Compilation]:
    entries = json.loads((build / "compile_commands.json").read_text())
    return [
        Compilation(Path(entry["file"]), Path(entry["directory"]), shlex.split(entry["command"]))
        for entry in entries
    ]
