"""llama.cpp through its C functions, so that the Python of llama-cpp-python costs it nothing."""

import ctypes
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import llama_cpp as llama
import numpy as np

_MOST_TOKENS = 2560
_quiet = llama.llama_log_callback(lambda level, text, data: None)


@cache
def _start() -> None:
    llama.llama_log_set(_quiet, None)
    llama.llama_backend_init()


def _checked(result: object, action: str) -> object:
    if not result:
        raise RuntimeError(f"llama.cpp could not {action}")
    return result


def quantize(
    source: Path, target: Path, weight_type: str, importance: Mapping[str, np.ndarray] | None = None
) -> None:
    """`importance` has an f32 vector for each matrix, by name."""
    _start()
    options = llama.llama_model_quantize_default_params()
    options.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{weight_type}")
    if importance:
        entries = [
            (name.encode(), each.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), each.size)
            for name, each in importance.items()
        ]
        # An entry without a name ends the list.
        options.imatrix = (llama.llama_model_imatrix_data * (len(entries) + 1))(*entries)
    status = llama.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(options))
    _checked(status == 0, f"quantize {source}")


class Model:
    def __init__(self, path: Path) -> None:
        """By default it maps the file, and repacks the weights for its fastest kernels."""
        _start()
        loaded = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
        self.handle = _checked(loaded, f"load {path}")
        self._vocabulary = llama.llama_model_get_vocab(self.handle)
        self.vocabulary_size = llama.llama_vocab_n_tokens(self._vocabulary)

    def tokenize_chat(self, messages: Sequence[dict[str, str]]) -> list[int]:
        fields = [(each["role"].encode(), each["content"].encode()) for each in messages]
        chat = (llama.llama_chat_message * len(fields))(*fields)
        template = llama.llama_model_chat_template(self.handle, None)
        text = ctypes.create_string_buffer(1 << 16)
        size = llama.llama_chat_apply_template(template, chat, len(chat), True, text, len(text))
        tokens = (llama.llama_token * size)()
        count = llama.llama_tokenize(self._vocabulary, text, size, tokens, size, False, True)
        return tokens[:count]


class Context:
    """With the methods of lowbit's."""

    def __init__(self, model: Model, threads: int, *, flash_attention: bool) -> None:
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = _MOST_TOKENS
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash_attention)
        self._model = model
        self._handle = _checked(
            llama.llama_init_from_model(model.handle, options), "make a context"
        )
        self._batch = llama.llama_batch_init(_MOST_TOKENS, 0, 1)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def feed(self, tokens: Sequence[int], *, every: bool = False) -> np.ndarray:
        batch = self._batch
        batch.n_tokens = len(tokens)
        for index, token in enumerate(tokens):
            batch.token[index], batch.pos[index] = token, self._length + index
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, 0
            batch.logits[index] = every or index == len(tokens) - 1
        _checked(llama.llama_decode(self._handle, batch) == 0, "decode")
        self._length += len(tokens)
        shape = (*([len(tokens)] if every else []), self._model.vocabulary_size)
        return np.ctypeslib.as_array(llama.llama_get_logits(self._handle), shape)

    def rewind(self, keep: int) -> None:
        llama.llama_memory_seq_rm(llama.llama_get_memory(self._handle), 0, keep, -1)
        self._length = keep

    def save(self, path: Path) -> None:
        _checked(llama.llama_state_save_file(self._handle, bytes(path), None, 0), f"write {path}")

    def restore(self, path: Path) -> None:
        count = ctypes.byref(ctypes.c_size_t())
        _checked(
            llama.llama_state_load_file(self._handle, bytes(path), None, 0, count), f"read {path}"
        )
        self._length = llama.llama_memory_seq_pos_max(llama.llama_get_memory(self._handle), 0) + 1
