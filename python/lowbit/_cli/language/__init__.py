"""What the commands do with language models."""

import argparse
import functools
from pathlib import Path

from ... import _hub
from ..._errors import FileError
from ..._language.locating import is_gguf
from ..._language.model import CACHES, LanguageModel
from .. import arguments, hub

LANGUAGE_MODEL = "a GGUF file, a model's folder, or hf://OWNER/REPO[/PATH]"

_SUFFIXES = (".gguf", ".safetensors")
_TEXT_SUFFIXES = (".txt", ".text", ".md", ".raw")
_model_argument = functools.partial(hub.model_argument, needs_name=False)


def add_model(parser: arguments.Parser) -> None:
    parser.add_argument("model", type=_model_argument, metavar="MODEL", help=LANGUAGE_MODEL)


def add_any_model(
    parser: arguments.Parser, name: str = "model", metavar: str = "MODEL", what: str = ""
) -> None:
    text = f"{what}a model's file, or a language model: {LANGUAGE_MODEL}"
    parser.add_argument(name, type=_model_argument, metavar=metavar, help=text)


def add_cache(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--cache", choices=CACHES, help="the type of keys and values; default: f16")


def is_language_model(model: hub.ModelArgument) -> bool:
    """An ONNX file that is named by itself counts as a plain graph."""
    if isinstance(model, Path):
        return model.is_dir() or model.suffix in _SUFFIXES or (model.is_file() and is_gguf(model))
    if model.name.endswith((".onnx", ".tflite")):
        return False
    if not model.name or model.name.endswith(_SUFFIXES):
        return True
    try:
        return any(name.startswith(f"{model.name}/") for name in _hub.list_files(model))
    except FileError:
        return False


def is_text_file(data: Path | None) -> bool:
    return data is not None and data.suffix.lower() in _TEXT_SUFFIXES and not data.is_dir()


def load(args: argparse.Namespace) -> LanguageModel:
    model = LanguageModel(
        str(args.model),
        threads=args.threads,
        context_length=vars(args).get("context_length"),
        cache=args.cache or "f16",
        weight_cache=args.weight_cache,
    )
    arguments.warn_of_unused_cache(model.weight_cache)
    return model


def refuse_options(given: dict[str, object]) -> None:
    """By flag, the values of options that are for other models."""
    for flag, value in given.items():
        if value:
            raise arguments.UsageError(f"{flag} does not apply to a language model")
