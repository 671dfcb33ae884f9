"""A model as PyTorch has it, from which every runtime's files are made."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import torch

from exporting import Feeds

from .files import PEER_SUFFIXES


@dataclass(frozen=True)
class Original:
    name: str
    module: torch.nn.Module | None
    """None for a model that is raced as its published ONNX files."""
    feeds: Feeds
    """The input that is timed."""
    samples: list[Feeds]
    """Inputs to trace it with, and for the peers' quantizers to calibrate on."""
    convolutional: bool = False
    has_cache: bool = False
    converted_for: Collection[str] = tuple(PEER_SUFFIXES)
    """The peers that get files of their own."""

    def file(self, folder: Path, form: str) -> Path:
        return folder / f"{self.name}.{form}.onnx"
