"""A model on the command line: a file, or hf://OWNER/REPO[@REVISION]/PATH on Hugging Face."""

import argparse
import posixpath
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from .._errors import Error, FileError
from .._external_data import external_locations, stays_inside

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


def fetch(model: ModelArgument) -> Path:
    """The model's file. One on the Hub is first brought into the cache, with its external data."""
    if isinstance(model, Path):
        return model
    path = _download(model, model.name)
    # The cache has a folder for each commit, so the files of two commits are never mixed.
    for location in external_locations(path):
        _download(model, posixpath.normpath(posixpath.join(model.name, "..", location)))
    return path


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
