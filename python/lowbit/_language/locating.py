"""From a file, a folder or an address on Hugging Face to the file that the engine loads."""

import dataclasses
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .. import _hub
from .._errors import FileError, InvalidArgumentError, UnsupportedError
from .._files import WatchedFile, naming
from .._onnx.external_data import external_locations
from .._progress import in_lines, progress_bar
from .._quantizer.report import no_progress
from . import conversion, tokenizer_files
from .json_files import blaming, read_object, read_optional

_GENAI = "genai_config.json"
_SAFETENSORS = (conversion.SINGLE, conversion.INDEX)
# Optimum's names, the present one first.
_USUAL_ONNX = ("model.onnx", "decoder_model_merged.onnx", "onnx/model.onnx")
_GGUF_PART = re.compile(r"-(\d{5})(-of-\d{5}\.gguf)$")
_SHARD = re.compile(r"model-\d+-of-\d+\.safetensors")
_MOST_LISTED = 30


@dataclass(frozen=True)
class Located:
    file: Path
    """GGUF or ONNX."""
    tokenizer_folder: Path | None = None
    """For ONNX, which has no tokenizer inside."""

    def stated_context_length(self) -> int:
        """What the folder of an ONNX file says, or 0. A graph need not have a limit of its own."""
        if self.tokenizer_folder is None:
            return 0
        genai = read_optional(self.tokenizer_folder / _GENAI).get("model")
        config = read_optional(self.tokenizer_folder / "config.json")
        length = config.get("max_position_embeddings")
        if isinstance(genai, dict):
            length = genai.get("context_length", length)
        return length if type(length) is int and 0 < length < 1 << 31 else 0

    def stated_head_size(self) -> int:
        """Likewise, for GenAI's builder, which may leave that axis of the cache free."""
        folder = self.tokenizer_folder
        match read_optional(folder / _GENAI) if folder else {}:
            case {"model": {"decoder": {"head_size": int(size)}}} if 0 < size < 1 << 16:
                return size
        return 0


def locate(model: str | os.PathLike[str]) -> Located:
    return _of_file(*find(model))


def find(model: str | os.PathLike[str]) -> tuple[Path, str]:
    """The file that stands for the model, before any conversion, and the model's name."""
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a language model is a path or an address, not {type(model).__name__}")
    text = os.fsdecode(model)
    if not text or "\0" in text:
        raise InvalidArgumentError("the model's path is empty or holds a null character")
    if text.startswith(_hub.SCHEMES):
        address = _hub.parse(text, needs_name=False)
        return _download(address), address.repository.rpartition("/")[2]
    path = Path(text).absolute()
    if path.is_dir():
        with naming(path):
            names = [
                str(file.relative_to(path)) for file in (*path.iterdir(), *path.glob("onnx/*"))
            ]
        path /= _choose(names, text)
    return path, path.parent.name


def is_gguf(path: Path) -> bool:
    with WatchedFile(path).open() as file:
        return file.read(4) == b"GGUF" or path.suffix == ".gguf"


def _of_file(path: Path, name: str) -> Located:
    if is_safetensors(path.name):
        with progress_bar() as progress:
            shown = in_lines if progress is no_progress else progress
            return Located(conversion.cached_gguf(path.parent, name, shown))
    if path.name == _GENAI:
        path = path.parent / _genai_decoder(path)
    if is_gguf(path):
        return Located(path.with_name(_first_part(path.name)))
    folders = [folder for folder in path.parents[:2] if (folder / "tokenizer.json").exists()]
    return Located(path, folders[0] if folders else path.parent)


def is_safetensors(name: str) -> bool:
    """Whether the file stands for the safetensors model of its folder."""
    is_usual = name in _SAFETENSORS or _SHARD.fullmatch(name) is not None
    if name.endswith(".safetensors") and not is_usual:
        raise UnsupportedError(f"{name}: a model's weights must be named {conversion.SINGLE}")
    return is_usual


def gguf_parts(path: Path) -> list[Path]:
    """All the files of a GGUF model, from any of them."""
    if not (match := _GGUF_PART.search(path.name)):
        return [path]
    count, stem = int(match[2].removeprefix("-of-")[:5]), path.name[: match.start()]
    return [path.with_name(f"{stem}-{number + 1:05}{match[2]}") for number in range(count)]


def _first_part(name: str) -> str:
    return _GGUF_PART.sub(r"-00001\2", name)


def _genai_decoder(config: Path) -> str:
    with blaming(config):
        name: str = read_object(config)["model"]["decoder"]["filename"]
        if Path(name).name != name:
            raise UnsupportedError(f'the decoder "{name}" is not beside this file')
    return name


def _choose(names: Collection[str], folder: object) -> str:
    """The file that stands for the model, of those in a folder."""
    for name in (_GENAI, *_SAFETENSORS):
        if name in names:
            return name
    visible = sorted(name for name in names if not PurePosixPath(name).name.startswith("."))
    # An "mmproj" file holds only the part of a model that sees images.
    found = [name for name in visible if name.endswith(".gguf") and "mmproj" not in name]
    found = sorted(set(map(_first_part, found)))
    found = found or [name for name in _USUAL_ONNX if name in names][:1]
    found = found or [name for name in visible if name.endswith(".onnx")]
    if len(found) == 1:
        return found[0]
    if found:
        listed = ", ".join(found[:_MOST_LISTED]) + (", ..." if found[_MOST_LISTED:] else "")
        raise InvalidArgumentError(f"{folder} has several models; add one to the path: {listed}")
    raise FileError(f"{folder} has no {conversion.SINGLE}, and no .gguf or .onnx file")


def _download(address: _hub.HubFile) -> Path:
    """Gets no more than the model needs, all of one commit. Returns the file that stands for it."""
    if address.kind == "bucket":
        raise UnsupportedError(f"{address}: a language model cannot be read from a bucket")
    names = _hub.list_files(address)
    chosen = PurePosixPath(address.name)
    prefix = f"{chosen}/" if address.name else ""
    if inside := [name.removeprefix(prefix) for name in names if name.startswith(prefix)]:
        chosen /= _choose(inside, address)
    if is_safetensors(chosen.name):
        single = chosen.with_name(conversion.SINGLE)
        chosen = single if str(single) in names else chosen.with_name(conversion.INDEX)
    # The weights are large, so an architecture that would be refused is refused first.
    first = chosen.with_name("config.json") if is_safetensors(chosen.name) else chosen
    path = _hub.download(address, str(first))
    address = dataclasses.replace(address, revision=path.parents[len(first.parts) - 1].name)

    def get(name: PurePosixPath) -> Path:
        return _hub.download(address, str(name))

    if chosen.suffix == ".gguf":
        for name in names:
            if _first_part(name) == _first_part(str(chosen)):
                get(PurePosixPath(name))
        return path
    if is_safetensors(chosen.name):
        conversion.read_config(path.parent)
        path = get(chosen)
        needed = conversion.shard_names(path) if chosen.name == conversion.INDEX else []
    else:
        if chosen.name == _GENAI:
            path = get(chosen.with_name(_genai_decoder(path)))
        needed = external_locations(path)
    for name in needed:
        get(chosen.parent / name)
    for settings in (
        folder / name for folder in chosen.parents[:2] for name in tokenizer_files.NAMES
    ):
        if str(settings) in names:
            get(settings)
    return path
