"""A model on the command line: a file, or an address on Hugging Face."""

import argparse
import posixpath
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

from .._errors import FileError, InvalidArgumentError
from .._hub import SCHEMES, AbsentError, download, parse
from .._hub import HubFile as HubFile
from .._onnx.external_data import external_locations

ModelArgument: TypeAlias = Path | HubFile


def model_argument(text: str, *, needs_name: bool = True) -> ModelArgument:
    if not text.startswith(SCHEMES):
        return Path(text)
    try:
        return parse(text, needs_name=needs_name)
    except InvalidArgumentError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def fetch(model: ModelArgument, cleanup: ExitStack) -> Path:
    """The model's file, valid until `cleanup` closes. One on the Hub is first downloaded, with its
    external data."""
    if isinstance(model, Path):
        return model
    folder = _folder_for(model, cleanup)
    path = download(model, model.name, folder)
    for location in external_locations(path):
        name = posixpath.normpath(posixpath.join(model.name, "..", location))
        # The cache has a folder for each commit.
        if download(model, name, folder) != path.parent / location:
            raise FileError(f"{model} changed during the download; try again")
    return path


def fetch_neighbour(model: HubFile, name: str, cleanup: ExitStack) -> Path | None:
    """Another file of the model's repository, if it has one of that name."""
    try:
        return download(model, name, _folder_for(model, cleanup))
    except AbsentError:
        return None


def _folder_for(model: HubFile, cleanup: ExitStack) -> Path | None:
    """A bucket has no commits, so the cache does not hold its files."""
    if model.kind != "bucket":
        return None
    from huggingface_hub import cached_assets_path

    on_disk = cached_assets_path("lowbit")
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=on_disk)))
