"""A run's outputs, which come in parts. None is kept in memory once the next has come."""

import itertools
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import numpy.lib.format as npy
from numpy.typing import NDArray

from .._dtypes import plain
from .._errors import InvalidArgumentError
from .._files import naming
from .._replacing import real_path, replacing

FIGURES = ("min", "mean", "max")


class Summary:
    def __init__(self, name: str) -> None:
        self._name, self._type = name, ""
        self._rows = 0
        self._shape: tuple[int | None, ...] | None = None
        self._extremes: NDArray[Any] | None = None
        self._sum, self._count = 0.0, 0

    def add(self, part: NDArray[Any]) -> None:
        self._type = str(part.dtype)
        self._rows += len(part) if part.ndim else 0
        if self._shape is None:
            self._shape = part.shape
        else:
            sizes = itertools.zip_longest(self._shape[1:], part.shape[1:])
            self._shape = (self._rows, *(old if old == new else None for old, new in sizes))
        if not part.size:
            return
        part = plain(part)
        with np.errstate(all="ignore"):
            known = [] if self._extremes is None else list(self._extremes)
            extremes = np.array([part.min(), part.max(), *known])
            self._extremes = np.array([extremes.min(), extremes.max()])
            self._sum += float(part.sum(dtype=np.float64))
        self._count += part.size

    def report(self) -> dict[str, Any]:
        figures: dict[str, Any] = dict.fromkeys(FIGURES)
        if self._extremes is not None:
            least, most = self._extremes.tolist()
            figures = {"min": least, "mean": self._sum / self._count, "max": most}
        return {"name": self._name, "type": self._type, "shape": self._shape, **figures}


class Archive:
    """An .npz file. It holds one array after another, so earlier parts wait in nameless files."""

    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self._path, self._cleanup = path, cleanup
        self._last: dict[str, NDArray[Any]] = {}
        self._earlier: dict[str, IO[bytes]] = {}
        self._earlier_rows: Counter[str] = Counter()

    def add(self, part: Mapping[str, NDArray[Any]]) -> None:
        with naming(self._path, "write"):
            for name, array in self._last.items():
                if array.shape[1:] != part[name].shape[1:]:
                    raise InvalidArgumentError(
                        f'the shape of "{name}" differs by file, so --output cannot join them; '
                        "run them one by one"
                    )
                if name not in self._earlier:
                    file = tempfile.TemporaryFile(dir=real_path(self._path).parent)  # noqa: SIM115
                    self._earlier[name] = self._cleanup.enter_context(file)
                self._earlier[name].write(array.tobytes())
                self._earlier_rows[name] += len(array)
        self._last = {name: plain(array) for name, array in part.items()}

    def write(self) -> None:
        # Not numpy.savez, which takes the names as keywords and so refuses "file".
        with replacing(self._path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, last in self._last.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    if name in self._earlier:
                        self._join(name, last, member)
                    else:
                        np.save(member, last)

    def _join(self, name: str, last: NDArray[Any], member: IO[bytes]) -> None:
        earlier = self._earlier[name]
        shape = (self._earlier_rows[name] + len(last), *last.shape[1:])
        header = {"descr": last.dtype.str, "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(member, header)
        earlier.seek(0)
        shutil.copyfileobj(earlier, member)
        member.write(last.tobytes())
