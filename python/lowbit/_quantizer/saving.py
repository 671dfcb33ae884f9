"""From a `Graph` to a file, or to a session."""

import os
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from .._dtypes import plain
from .._errors import FileError, InvalidArgumentError, InvalidModelError
from .._files import naming
from .._session import InferenceSession
from .graph import Graph

# Protocol buffers end at 2 GiB.
_LARGEST_FILE = 2**31 - 2**24
_SMALLEST_EXTERNAL = 1024
_ALIGNMENT = 64


def _data_file(model: Path) -> Path:
    return model.with_name(f"{model.name}.data")


def _write(graph: Graph, path: Path, *, largest_file: int) -> list[Path]:
    """Returns the files that it wrote, the model last."""
    model, constants = graph.to_model()
    size = model.ByteSize() + sum(array.nbytes + len(name) for name, array in constants.items())
    if size <= largest_file:
        model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in constants.items())
        path.write_bytes(model.SerializeToString())
        return [path]
    with _data_file(path).open("wb") as file:
        model.graph.initializer.extend(_external(a, n, file) for n, a in constants.items())
    path.write_bytes(model.SerializeToString())
    return [_data_file(path), path]


def _external(array: NDArray[Any], name: str, file: BinaryIO) -> TensorProto:
    """Plain numbers go straight to the file: one tensor may be too large for a message."""
    if array.nbytes < _SMALLEST_EXTERNAL or array.dtype.kind not in "biufV":
        return numpy_helper.from_array(array, name)
    file.write(bytes(-file.tell() % _ALIGNMENT))
    place = {"location": Path(file.name).name, "offset": file.tell()}
    if array.dtype.kind == "V":  # It may have to be packed, several to a byte.
        place["length"] = file.write(numpy_helper.from_array(array).raw_data)
    else:
        place["length"] = file.write(np.ascontiguousarray(array).view(np.uint8).data)
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = TensorProto(name=name, dims=array.shape, data_type=code)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


class Workspace:
    """A hidden folder beside the target. The system's temporary folder may be held in memory, and
    a file can be renamed only within one file system."""

    def __init__(self, folder: Path, target: Path, sources: Collection[Path], threads: int) -> None:
        self._folder = folder
        self._target = target
        self._sources = sources
        self._threads = threads
        self._stored = 0

    def session(self, graph: Graph) -> InferenceSession:
        with naming(self._target, "write"):
            files = _write(graph, self._folder / "trial.onnx", largest_file=0)
        try:
            return InferenceSession(files[-1], threads=self._threads)
        finally:
            for file in files:
                file.unlink()

    def store(self, arrays: Mapping[str, NDArray[Any]]) -> int:
        """Sets arrays aside on disk, and returns the key for `fetch`."""
        self._stored += 1
        with naming(self._target, "write"), (self._folder / str(self._stored)).open("wb") as file:
            # An .npy file has no name for the types of ml_dtypes.
            index = np.array([(name, array.dtype.name) for name, array in arrays.items()], str)
            for array in (index, *map(plain, arrays.values())):
                np.save(file, array, allow_pickle=False)
        return self._stored

    def fetch(self, key: int) -> dict[str, NDArray[Any]]:
        with (self._folder / str(key)).open("rb") as file:
            return {
                str(name): np.load(file).astype(str(dtype), copy=False)
                for name, dtype in np.load(file)
            }

    def publish(self, graph: Graph, source: Path) -> int:
        """Checks the model, makes it the target, and returns its size in bytes."""
        staging = self._folder / "result"
        staging.mkdir()
        files = _write(graph, staging / self._target.name, largest_file=_LARGEST_FILE)
        # Runtimes take files that the checker does not, such as one with an input of unknown rank.
        if (fault := _fault_in(files[-1])) and not _fault_in(source):
            raise InvalidModelError(f"ONNX's checker refuses the quantized model: {fault}")
        InferenceSession(files[-1], threads=1)
        size = sum(file.stat().st_size for file in files)
        for file in files:
            _check_target(self._target.with_name(file.name), self._sources)
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        if len(files) > 1:
            self._target.unlink(missing_ok=True)  # An older model must never meet the new data.
        for file in files:
            file.replace(self._target.with_name(file.name))
        return size


def _fault_in(model: Path) -> str | None:
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        return str(error)
    return None


def _check_target(target: Path, sources: Collection[Path]) -> None:
    if not target.exists():
        return
    if any(target.samefile(source) for source in sources):
        raise InvalidArgumentError(f"{target} holds the source model; choose another target")
    if not stat.S_ISREG(target.stat().st_mode):
        kind = "a folder" if target.is_dir() else "not a regular file"
        raise FileError(f"{target} is {kind}; the target must be a file")


@contextmanager
def workspace(target: Path, sources: Collection[Path], threads: int) -> Iterator[Workspace]:
    """Fails at once if the target cannot be written, and leaves nothing else behind."""
    with naming(target, "write"):
        _check_target(target, sources)
        real = Path(os.path.realpath(target))
        folder = tempfile.TemporaryDirectory(prefix=".lowbit-", dir=real.parent)
    with folder:
        yield Workspace(Path(folder.name), real, sources, threads)
