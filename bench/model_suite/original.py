"""A model as PyTorch has it, from which every runtime's files are made."""

from dataclasses import dataclass
from pathlib import Path

import torch

from exporting import Feeds


@dataclass(frozen=True)
class Original:
    name: str
    module: torch.nn.Module
    feeds: Feeds
    """The input that is timed."""
    samples: list[Feeds]
    """Inputs to trace it with, and for the peers' quantizers to calibrate on."""
    convolutional: bool = False
    has_cache: bool = False

    def file(self, folder: Path, form: str) -> Path:
        return folder / f"{self.name}.{form}.onnx"
