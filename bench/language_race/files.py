"""The models' files. Each is made when it is first needed, in a process of its own."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from isolation import isolated
from lowbit._language import conversion, tokenizer_files

from . import with_llama

GENAI = "genai-int4"


def made(path: Path, write: Callable[[Path], object]) -> Path:
    """Calls `write` unless the file is there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(draft := Path(scratch, path.name))
            draft.rename(path)
    return path


@dataclass(frozen=True)
class Case:
    folder: Path
    size: str
    form: str
    """A type of GGUF file, such as "Q4_0", or `GENAI`."""

    def beside(self, ending: str) -> Path:
        """A file that all forms of this model share."""
        return self.folder / f"smollm2-{self.size}.{ending}"

    def floats(self) -> Path:
        def convert(target: Path) -> None:
            conversion.convert(self._download(), target, self._name, "F16")

        return made(self.beside("f16.gguf"), lambda target: isolated(lambda: convert(target)))

    def model(self) -> Path:
        if self.form == GENAI:
            return made(self.folder / f"genai-{self.size}-int4", self._build_for_genai)

        def quantize(target: Path) -> None:
            source = self.floats()
            isolated(lambda: with_llama.quantize(source, target, self.form))

        return made(self.beside(f"{self.form}.gguf"), quantize)

    @property
    def _name(self) -> str:
        return f"SmolLM2-{self.size.upper()}-Instruct"

    def _download(self) -> Path:
        from huggingface_hub import snapshot_download

        wanted = [*tokenizer_files.NAMES, conversion.SINGLE]
        return Path(snapshot_download(f"HuggingFaceTB/{self._name}", allow_patterns=wanted))

    def _build_for_genai(self, target: Path) -> None:
        places = ["-i", isolated(self._download), "-o", target, "-c", target.with_name("cache")]
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        subprocess.run([*builder, *places, "-p", "int4", "-e", "cpu"], check=True)
