"""Addresses on Hugging Face, and downloads into huggingface_hub's cache."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from ._errors import Error, FileError, InvalidArgumentError

SCHEMES = ("hf://", "https://")


@dataclass(frozen=True)
class HubFile:
    address: str
    kind: str
    """Such as "model", "dataset" or "bucket"."""
    repository: str
    revision: str | None
    name: str
    """Empty for the whole repository."""

    def __str__(self) -> str:
        return self.address


class AbsentError(FileError):
    """The repository has no such file or, offline, the cache has not."""


def parse(text: str, *, needs_name: bool) -> HubFile:
    try:
        from huggingface_hub import parse_hf_uri
    except ImportError:
        raise Error(f"{text} needs huggingface_hub; run: pip install -U huggingface_hub") from None
    form = "hf://OWNER/REPO/PATH.onnx" if needs_name else "hf://OWNER/REPO[/PATH]"
    problem = f"{text!r} is not of the form {form}"
    try:
        uri = parse_hf_uri(text)
    except ValueError as error:
        raise InvalidArgumentError(f"{problem}: {_one_line(error)}") from None
    if (needs_name and not uri.path_in_repo) or ".." in uri.path_in_repo.split("/"):
        raise InvalidArgumentError(problem)
    return HubFile(text, uri.type, uri.id, uri.revision, uri.path_in_repo)


def download(model: HubFile, name: str, bucket_folder: Path | None = None) -> Path:
    """A file of the model's repository. That of a bucket goes to `bucket_folder`."""
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError
    from huggingface_hub.utils import disable_progress_bars

    is_piped = not (sys.stdout.isatty() and sys.stderr.isatty())
    try:
        with disable_progress_bars() if is_piped else nullcontext():
            if bucket_folder:
                wanted = [(name, bucket_folder / name)]
                hub.download_bucket_files(model.repository, wanted, raise_on_missing_files=True)
                return bucket_folder / name
            place = {"repo_type": model.kind, "revision": model.revision}
            return Path(hub.hf_hub_download(model.repository, name, **place))
    except Exception as error:  # Those of its HTTP client pass through, and have no common base.
        kind = AbsentError if isinstance(error, EntryNotFoundError) else FileError
        raise kind(f"{model}: cannot download {name}: {_one_line(error)}") from None


def list_files(model: HubFile) -> list[str]:
    """All those of the repository or, if the Hub does not tell, those that the cache has."""
    import huggingface_hub as hub

    place = {"repo_type": model.kind, "revision": model.revision}
    try:
        return list(hub.list_repo_files(model.repository, **place))
    except Exception as error:
        problem = f"{model}: cannot list its files: {_one_line(error)}"
    try:
        cached = hub.snapshot_download(
            model.repository, local_files_only=True, allow_patterns=[], **place
        )
    except Exception:
        raise FileError(problem) from None
    return [str(path.relative_to(cached)) for path in Path(cached).rglob("*") if path.is_file()]


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
