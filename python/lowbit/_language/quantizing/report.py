"""What `quantize_language_model` tells its caller."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..divergence import LanguageQuality


@dataclass(frozen=True)
class LanguageQuantizationReport:
    """The result of `quantize_language_model`."""

    type: str
    """The type of the file, or "mix" if a size was given."""
    tensors: Mapping[str, str]
    """The type of each matrix, by its name in the file."""
    source_bytes: int
    """Of the float model, as GGUF."""
    target_bytes: int
    text_tokens: int
    """The tokens that were taken from the calibration text."""
    written_tokens: int
    """Those that the model wrote itself."""
    quality: LanguageQuality
    """Against the float model, on passages of those that were held out."""
