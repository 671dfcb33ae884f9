"""A model on the command line: a file, or hf://OWNER/REPO[@REVISION]/PATH on Hugging Face."""

import argparse
import posixpath
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from .._errors import Error, FileError
from .._external_data import external_locations, is_beside, stays_inside

_SCHEME = "hf://"
_ADDRESS = re.compile(rf"{_SCHEME}([^/@]+/[^/@]+)(?:@([^/]+))?/(.*[^/])")


@dataclass(frozen=True)
class HubFile:
    address: str
    repository: str
    revision: str | None
    name: str

    def __str__(self) -> str:
        return self.address


ModelArgument: TypeAlias = Path | HubFile


def model_argument(text: str) -> ModelArgument:
    if not text.startswith(_SCHEME):
        return Path(text)
    match = _ADDRESS.fullmatch(text)
    if not match or not stays_inside(match[3]):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form hf://OWNER/REPO/PATH.onnx")
    return HubFile(text, match[1], match[2] and unquote(match[2]), match[3])


def fetch(model: ModelArgument, cleanup: ExitStack) -> Path:
    """The model's file, valid until `cleanup` closes. One on the Hub is first brought into the
    cache, with its external data."""
    if isinstance(model, Path):
        return model
    path = _download(model, model.name)
    data = {
        location: _download(model, posixpath.normpath(posixpath.join(model.name, "..", location)))
        for location in external_locations(path)
    }
    # The cache has a folder for each commit.
    if not all(file == path.parent / location for location, file in data.items()):
        raise FileError(f"{model} changed during the download; try again")
    if all(is_beside(path, file) for file in data.values()):
        return path
    return _gathered({path.name: path, **data}, cleanup) / path.name


def _gathered(files: Mapping[str, Path], cleanup: ExitStack) -> Path:
    """A folder with these files. The cache may spread them over folders that all repositories
    share, and the loader follows no link to such a place."""
    from huggingface_hub import cached_assets_path

    near_cache = cached_assets_path("lowbit")  # A hard link must stay in its file system.
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=near_cache)))
    for target, file in {folder / name: file for name, file in files.items()}.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(file.resolve())
        except OSError:
            shutil.copyfile(file, target)
    return folder


def _download(model: HubFile, name: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils import disable_progress_bars
    except ImportError:
        raise Error(f"{model} needs huggingface_hub; run: pip install huggingface_hub") from None
    if not (sys.stdout.isatty() and sys.stderr.isatty()):
        disable_progress_bars()
    try:
        return Path(hf_hub_download(model.repository, name, revision=model.revision))
    except Exception as error:  # Those of its HTTP client pass through, and have no common base.
        reason = " ".join(str(error).split()) or type(error).__name__
        raise FileError(f"{model}: cannot download {name}: {reason}") from None
