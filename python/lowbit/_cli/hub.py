"""A model on the command line: a file, or an address on Hugging Face."""

import argparse
import posixpath
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from .._errors import Error, FileError
from .._onnx.external_data import external_locations

_SCHEMES = ("hf://", "https://")


@dataclass(frozen=True)
class HubFile:
    address: str
    kind: str
    """Such as "model", "dataset" or "bucket"."""
    repository: str
    revision: str | None
    name: str

    def __str__(self) -> str:
        return self.address


ModelArgument: TypeAlias = Path | HubFile


class _AbsentError(FileError):
    """The repository has no such file or, offline, the cache has not."""


def model_argument(text: str) -> ModelArgument:
    if not text.startswith(_SCHEMES):
        return Path(text)
    try:
        from huggingface_hub import parse_hf_uri
    except ImportError:
        raise Error(f"{text} needs huggingface_hub; run: pip install -U huggingface_hub") from None
    problem = f"{text!r} is not of the form hf://OWNER/REPO/PATH.onnx"
    try:
        uri = parse_hf_uri(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{problem}: {_one_line(error)}") from None
    if not uri.path_in_repo or ".." in uri.path_in_repo.split("/"):
        raise argparse.ArgumentTypeError(problem)
    return HubFile(text, uri.type, uri.id, uri.revision, uri.path_in_repo)


def fetch(model: ModelArgument, cleanup: ExitStack) -> Path:
    """The model's file, valid until `cleanup` closes. One on the Hub is first downloaded, with its
    external data."""
    if isinstance(model, Path):
        return model
    folder = _folder_for(model, cleanup)
    path = _download(model, model.name, folder)
    for location in external_locations(path):
        name = posixpath.normpath(posixpath.join(model.name, "..", location))
        # The cache has a folder for each commit.
        if _download(model, name, folder) != path.parent / location:
            raise FileError(f"{model} changed during the download; try again")
    return path


def fetch_neighbour(model: HubFile, name: str, cleanup: ExitStack) -> Path | None:
    """Another file of the model's repository, if it has one of that name."""
    try:
        return _download(model, name, _folder_for(model, cleanup))
    except _AbsentError:
        return None


def _folder_for(model: HubFile, cleanup: ExitStack) -> Path | None:
    """A bucket has no commits, so the cache does not hold its files."""
    if model.kind != "bucket":
        return None
    from huggingface_hub import cached_assets_path

    on_disk = cached_assets_path("lowbit")
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=on_disk)))


def _download(model: HubFile, name: str, folder: Path | None) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError
    from huggingface_hub.utils import disable_progress_bars

    if not (sys.stdout.isatty() and sys.stderr.isatty()):
        disable_progress_bars()
    try:
        if folder:
            wanted = [(name, folder / name)]
            hub.download_bucket_files(model.repository, wanted, raise_on_missing_files=True)
            return folder / name
        place = {"repo_type": model.kind, "revision": model.revision}
        return Path(hub.hf_hub_download(model.repository, name, **place))
    except Exception as error:  # Those of its HTTP client pass through, and have no common base.
        kind = _AbsentError if isinstance(error, EntryNotFoundError) else FileError
        raise kind(f"{model}: cannot download {name}: {_one_line(error)}") from None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
