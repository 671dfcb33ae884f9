"""ONNX Runtime GenAI, with the methods of lowbit's contexts."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime_genai as genai

_MOST_TOKENS = 2560


class Context:
    def __init__(self, folder: Path, threads: int) -> None:
        genai.disable_telemetry_events()
        config = genai.Config(str(folder))
        session = {"intra_op_num_threads": threads}
        config.overlay(json.dumps({"model": {"decoder": {"session_options": session}}}))
        self._model = genai.Model(config)
        options = genai.GeneratorParams(self._model)
        options.set_search_options(max_length=_MOST_TOKENS)
        self._generator = genai.Generator(self._model, options)

    def __len__(self) -> int:
        return self._generator.token_count()

    def feed(self, tokens: Sequence[int]) -> None:
        self._generator.append_tokens(np.array(tokens, np.int32))

    def rewind(self, keep: int) -> None:
        if keep < len(self):
            self._generator.rewind_to(keep)
