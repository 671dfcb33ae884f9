"""A folder of safetensors becomes a GGUF file in the user's cache, once.

Each folder has a place of its own there. The file in it is named after the state of the folder's
files, so a model that is saved again is converted again, and replaces the old result.
"""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._errors import InvalidModelError
from ..._files import WatchedFile, naming
from ..._quantizer.report import Progress, no_progress
from ..._replacing import private_folder, replacing
from .. import extras, tokenizer_files
from ..json_files import blaming, read_object
from .config import read_config

__all__ = [
    "INDEX",
    "SINGLE",
    "cache_scratch",
    "cached_gguf",
    "convert",
    "float_gguf",
    "read_config",
    "shard_names",
    "sources_of",
]

SINGLE = "model.safetensors"
INDEX = "model.safetensors.index.json"

# Raise it when the same folder would give another file.
_VERSION = 1
_LOCK = "lock"


def shard_names(index: Path) -> list[str]:
    with blaming(index):
        names = sorted(set(read_object(index)["weight_map"].values()))
        if outside := [name for name in names if Path(name).name != name]:
            raise InvalidModelError(f'"{outside[0]}" is not in the folder of the index')
    return names


def shards_of(folder: Path) -> list[Path]:
    names = [SINGLE] if (folder / SINGLE).exists() else shard_names(folder / INDEX)
    return [folder / name for name in names]


def convert(
    folder: Path,
    target: Path,
    name: str,
    weight_type: str | None = "Q8_0",
    progress: Progress = no_progress,
) -> None:
    """Writes `target` whole or not at all."""
    extras.require(f"converting {name}", "gguf", "safetensors", "ml_dtypes")
    from .writing import write_gguf

    sources = sources_of(folder)
    with replacing(target) as partial:
        write_gguf(folder, shards_of(folder), partial, name, weight_type, progress)
        for source in sources:
            source.check_unchanged()


def float_gguf(folder: Path, name: str, scratch: Path, progress: Progress) -> Path:
    """Writes the model into `scratch` with its weights as they are."""
    target = scratch / "float.gguf"
    convert(folder, target, _label(name), None, progress)
    return target


@contextmanager
def cache_scratch() -> Iterator[Path]:
    """A temporary folder on disk, where the system's own may be in memory."""
    with naming(_cache(), "write"):
        _cache().mkdir(parents=True, exist_ok=True)
        with private_folder(_cache()) as folder:
            yield folder


def cached_gguf(folder: Path, name: str, progress: Progress = no_progress) -> Path:
    """The Q8_0 file of the model in `folder`, which is converted now if it was not before."""
    label = _label(name)
    place = _cache() / f"{label}-{_digest(str(folder.resolve()))}"
    state = [
        (str(file.path), file.stamp.size, file.stamp.modified_ns) for file in sources_of(folder)
    ]
    target = place / f"{_digest([_VERSION, state])}.Q8_0.gguf"
    if target.exists():
        return target
    with naming(place, "write"):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.mkdir(mode=0o700, exist_ok=True)  # The weights may be private.
        lock = (place / _LOCK).open("w")
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another process may be converting it now.
        if not target.exists():
            for abandoned in place.glob(".lowbit-*"):
                shutil.rmtree(abandoned)
            convert(folder, target, label, progress=progress)
            for outdated in set(place.glob("*.gguf")) - {target}:
                outdated.unlink()
    return target


def sources_of(folder: Path) -> list[WatchedFile]:
    settings = [folder / name for name in tokenizer_files.NAMES if (folder / name).exists()]
    return [WatchedFile(path) for path in settings + shards_of(folder)]


def _label(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[-100:]


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lowbit"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
