"""Makes `importlib.metadata` find onnxruntime, which is how many packages ask if it is there."""

import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from .contents import VERSION

_FILES = {
    "METADATA": f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {VERSION}\n"
    "Summary: lowbit, in the place of ONNX Runtime\n",
    "top_level.txt": "onnxruntime\n",
}


def announce() -> None:
    if not any(metadata.distributions(name="onnxruntime")):
        sys.meta_path.append(_Finder())


class _Distribution(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return _FILES.get(filename)

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path


class _Finder(metadata.DistributionFinder):
    def find_spec(self, *arguments: object, **keywords: object) -> None:
        """It finds no modules."""

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        is_whole_path = context is None or list(context.path) == sys.path
        name = getattr(context, "name", None) or "onnxruntime"
        if is_whole_path and name.lower() == "onnxruntime":
            yield _Distribution()
