"""From a `Graph` to a file, or to a session."""

import itertools
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from .._dtypes import plain
from .._errors import InvalidArgumentError, InvalidModelError
from .._files import naming
from .._repeatable import RepeatableSession
from .._replacing import check_replaceable, move_into_place, private_folder, real_path, replacing
from .._session import InferenceSession
from .graph import Graph

Arrays: TypeAlias = dict[str, NDArray[Any]]

# Protocol buffers end at 2 GiB.
_LARGEST_FILE = 2**31 - 2**24
_SMALLEST_EXTERNAL = 1024
_ALIGNMENT = 64


def _unused_data_name(model: Path) -> str:
    """A data file that exists may be read by another model, such as a copy of an older target."""
    stem = model.name.lstrip(".")  # The loader refuses hidden files.
    names = (f"{stem}.{number}.data" if number else f"{stem}.data" for number in itertools.count())
    return next(name for name in names if not os.path.lexists(model.with_name(name)))


def _write(graph: Graph, path: Path, data_name: str, *, largest_file: int) -> list[Path]:
    """Returns the files that it wrote, the model last."""
    model, constants = graph.to_model()
    size = model.ByteSize() + sum(array.nbytes + len(name) for name, array in constants.items())
    if size <= largest_file:
        model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in constants.items())
        path.write_bytes(model.SerializeToString())
        return [path]
    with path.with_name(data_name).open("wb") as file:
        model.graph.initializer.extend(_external(a, n, file) for n, a in constants.items())
    path.write_bytes(model.SerializeToString())
    return [path.with_name(data_name), path]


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
    """Room on disk, in `folder`. That is the target's, since the system's temporary folder may be
    held in memory."""

    def __init__(self, folder: Path, target: Path, sources: Collection[Path], threads: int) -> None:
        self._folder = folder
        self._target = target
        self._sources = sources
        self._threads = threads
        self._arrays: IO[bytes] | None = None

    def close(self) -> None:
        if self._arrays:
            with suppress(OSError):  # A full disk refuses the last bytes again; none are needed.
                self._arrays.close()

    def session(self, graph: Graph) -> InferenceSession:
        with naming(self._target, "write"), private_folder(self._folder) as folder:
            files = _write(graph, folder / "trial.onnx", "trial.data", largest_file=0)
            return RepeatableSession(files[-1], threads=self._threads)

    def store(self, arrays: Mapping[str, NDArray[Any]]) -> int:
        """Sets arrays aside, and returns the key for `fetch`. They are the user's data, so their
        file has no name: it goes with the process, however that ends."""
        with naming(self._target, "write"):
            if self._arrays is None:
                self._arrays = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            key = self._arrays.seek(0, os.SEEK_END)
            # An .npy file has no name for the types of ml_dtypes.
            index = np.array([(name, array.dtype.name) for name, array in arrays.items()], str)
            for array in (index, *map(plain, arrays.values())):
                np.save(self._arrays, array, allow_pickle=False)
        return key

    def fetch(self, key: int) -> Arrays:
        assert self._arrays is not None
        self._arrays.seek(key)
        return {
            str(name): np.load(self._arrays).astype(str(dtype), copy=False)
            for name, dtype in np.load(self._arrays)
        }

    def publish(self, graph: Graph, source: Path) -> int:
        """Checks the model, makes it the target, and returns its size in bytes."""
        with replacing(self._target) as model:
            data_name = _unused_data_name(self._target)
            files = _write(graph, model, data_name, largest_file=_LARGEST_FILE)
            # Runtimes take files that the checker does not, such as with an input of unknown rank.
            if (fault := _fault_in(model)) and not _fault_in(source):
                raise InvalidModelError(f"ONNX's checker refuses the quantized model: {fault}")
            InferenceSession(model, threads=1)
            size = sum(file.stat().st_size for file in files)
            _check_target(self._target, self._sources)
            for data in files[:-1]:
                place = self._target.with_name(data_name)
                place.touch(0o600, exist_ok=False)  # It fails if another writer took the name.
                move_into_place(data, place, permissions_of=self._target)
        return size


def _fault_in(model: Path) -> str | None:
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        return str(error)
    return None


def _check_target(target: Path, sources: Collection[Path]) -> None:
    if target.exists() and any(target.samefile(source) for source in sources):
        raise InvalidArgumentError(f"{target} holds the source model; choose another target")
    check_replaceable(target)


@contextmanager
def workspace(target: Path, sources: Collection[Path], threads: int) -> Iterator[Workspace]:
    """Fails at once if the target cannot be written, and leaves nothing else behind."""
    real = real_path(target)
    with naming(target, "write"):
        _check_target(target, sources)
        tempfile.TemporaryFile(dir=real.parent).close()
    with closing(Workspace(real.parent, real, sources, threads)) as space:
        yield space
