"""The tokenizer, chat template and stop tokens of a Hugging Face folder, as GGUF metadata."""

import re
from pathlib import Path
from typing import Any

from .._errors import FileError, InvalidModelError, UnsupportedError
from .._files import WatchedFile
from . import splitting
from .json_files import blaming, read_object, read_optional
from .vocabulary import OWN, SPACE, STANDARD, TEMPLATE, Kind

NAMES = (
    *("config.json", "generation_config.json", "genai_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("chat_template.jinja", "chat_template.json"),
)
"""All that is read of a folder, beside the weights."""

_BYTE_NAME = re.compile("<0x[0-9A-F]{2}>")
_MOST_TOKENS = 1 << 22


def tokenizer_metadata(folder: Path, size: int | None = None) -> dict[str, Any]:
    """With `size`, the vocabulary is cut or padded to that many tokens."""
    path = folder / "tokenizer.json"
    if not path.exists():
        raise FileError(
            f"{folder} has no tokenizer.json; transformers writes one with "
            "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)"
        )
    tokenizer = read_object(path)
    settings = read_optional(folder / "special_tokens_map.json")
    settings |= read_optional(folder / "tokenizer_config.json")
    with blaming(path):
        added = _added_tokens(tokenizer, settings)
        tokens, kinds = _tokens(tokenizer["model"], added, size)
        standard, own = _algorithm(tokenizer, tokens)
    with blaming(folder):
        marks, stops = _marks(folder, tokenizer, settings, tokens)
        template = _template(folder, settings)
    standard |= {"tokens": tokens, "token_type": kinds} | marks
    own["stop_token_ids"] = stops
    for side in ("lstrip", "rstrip"):
        own[f"{side}_token_ids"] = [token for token, entry in added.items() if entry.get(side)]
    metadata = {STANDARD + key: value for key, value in standard.items()}
    metadata |= {OWN + key: value for key, value in own.items()}
    return metadata | ({TEMPLATE: template} if template else {})


def _added_tokens(tokenizer: dict[str, Any], settings: dict[str, Any]) -> dict[int, dict[str, Any]]:
    listed = {int(key): entry for key, entry in settings.get("added_tokens_decoder", {}).items()}
    return listed | {entry["id"]: entry for entry in tokenizer.get("added_tokens", [])}


def _tokens(
    model: dict[str, Any], added: dict[int, dict[str, Any]], size: int | None
) -> tuple[list[str], list[int]]:
    if model.get("type", "BPE") != "BPE":
        raise UnsupportedError(f'the tokenizer "{model["type"]}" is not supported; BPE is')
    names = {token: name for name, token in model["vocab"].items()}
    names |= {token: entry["content"] for token, entry in added.items()}
    size = max(names) + 1 if size is None else size
    if size > _MOST_TOKENS or not all(isinstance(name, str) for name in names.values()):
        raise InvalidModelError(f"the vocabulary must be at most {_MOST_TOKENS} strings")

    def kind(token: int) -> Kind:
        if token not in names:
            return Kind.UNUSED
        if model.get("byte_fallback") and _BYTE_NAME.fullmatch(names[token]):
            return Kind.BYTE
        if token in added:
            return Kind.CONTROL if added[token].get("special") else Kind.USER_DEFINED
        return Kind.NORMAL

    tokens = [names.get(token, f"[PAD{token}]") for token in range(size)]
    return tokens, [int(kind(token)) for token in range(size)]


def _algorithm(
    tokenizer: dict[str, Any], tokens: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The standard keys, and lowbit's own."""
    model = tokenizer["model"]
    merges = [each.split(" ") if isinstance(each, str) else each for each in model["merges"]]
    if not model.get("byte_fallback"):
        joined = [f"{left} {right}" for left, right in merges]
        return {"model": "gpt2", "pre": splitting.name_of(tokenizer), "merges": joined}, {}
    # SentencePiece merges by the scores of the results, which the order of the merges gives back.
    ranks = {left + right: rank for rank, (left, right) in reversed(list(enumerate(merges)))}
    scores = [-float(ranks.get(name, len(merges))) for name in tokens]
    prefix = _space_prefix(tokenizer)
    standard = {"model": "llama", "pre": "default", "scores": scores}
    return standard | {"add_space_prefix": prefix != "never"}, {"space_prefix": prefix}


def _space_prefix(tokenizer: dict[str, Any]) -> str:
    """Which stretches of text between special tokens get a space in front: see `Tokenizer`."""
    prefix = "never"
    stages = splitting.steps(tokenizer.get("normalizer"), "normalizers")
    for stage in stages + splitting.steps(tokenizer.get("pre_tokenizer"), "pretokenizers"):
        match stage:
            case {"type": "Prepend", "prepend": text} if text == SPACE:
                prefix = "every"
            case {"type": "Metaspace"} if not stage.get("split"):
                prefix = stage.get("prepend_scheme", "always")
            case {"type": "Replace" | "Split", "pattern": {"String": " "}}:
                pass
            case _:
                raise UnsupportedError(f"the tokenizer's step {stage} is not supported")
    return prefix


def _marks(
    folder: Path, tokenizer: dict[str, Any], settings: dict[str, Any], tokens: list[str]
) -> tuple[dict[str, Any], list[int]]:
    """The keys that name special tokens, and all the tokens that end an answer."""
    configs = [read_optional(folder / name) for name in ("generation_config.json", "config.json")]
    configs.append(read_optional(folder / "genai_config.json").get("model", {}))

    def found(mark: str) -> list[int]:
        name = settings.get(f"{mark}_token")
        name = name["content"] if isinstance(name, dict) else name
        results: list[Any] = [tokens.index(name)] if name in tokens else []
        for config in configs:
            value = config.get(f"{mark}_token_id")
            results += value if isinstance(value, list) else [value]
        return [each for each in results if isinstance(each, int) and 0 <= each < len(tokens)]

    keys = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
    marks: dict[str, Any] = {
        f"{key}_token_id": candidates[0]
        for mark, key in keys.items()
        if (candidates := found(mark))
    }
    stages = splitting.steps(tokenizer.get("post_processor"), "processors")
    starts = [stage["single"][0] for stage in stages if stage["type"] == "TemplateProcessing"]
    adds_begin = any("SpecialToken" in start for start in starts)
    marks["add_bos_token"] = adds_begin or bool(settings.get("add_bos_token"))
    return marks, sorted(set(found("eos")))


def _template(folder: Path, settings: dict[str, Any]) -> str | None:
    if (path := folder / "chat_template.jinja").exists():
        with WatchedFile(path).open() as file:
            return file.read().decode("utf-8-sig")
    template = (read_optional(folder / "chat_template.json") | settings).get("chat_template")
    if isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}.get("default")
    if not isinstance(template, str | None):
        raise InvalidModelError("the chat template must be a string")
    return template
