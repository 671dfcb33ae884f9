"""Making the text encoders."""

import shutil
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.transformers import optimizer

import exporting

from .original import Original
from .texts import tokens

MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LENGTH = 128


class _HiddenState(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor | None = None, types: torch.Tensor | None = None
    ) -> torch.Tensor:
        return self.model(ids, attention_mask=mask, token_type_ids=types).last_hidden_state


def minilm(name: str) -> Original:
    model = transformers.AutoModel.from_pretrained(MINILM_WEIGHTS, add_pooling_layer=False)
    ids = tokens(MINILM, LENGTH)
    feeds = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    return Original(name, _HiddenState(model).eval(), feeds, [feeds])


def export_minilm(original: Original, folder: Path) -> None:
    """The two files as they are published, and one from ONNX Runtime's transformer optimiser."""
    source, fused = original.file(folder, "f32"), original.file(folder, "f32-fused")
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), source)
    quantized = hf_hub_download(MINILM, "onnx/model_quantized.onnx")
    shutil.copyfile(quantized, original.file(folder, "dynamic"))
    optimizer.optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(fused))


class _Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def _padded_batch(ids: np.ndarray, rows: int, length: int) -> exporting.Feeds:
    mask = np.arange(length) < length - 2 * np.arange(rows)[:, None]
    return {"input_ids": ids[:, :length] * mask, "attention_mask": mask.astype(np.int64)}


def distilbert(name: str) -> Original:
    module = _Logits(transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT))
    feeds = _padded_batch(tokens(DISTILBERT, LENGTH), 1, LENGTH)
    return Original(name, module.eval(), feeds, [feeds])


def export_distilbert(original: Original, folder: Path) -> None:
    module, ids, source = original.module, original.feeds["input_ids"], original.file(folder, "f32")
    sample = _padded_batch(ids, 2, 8)
    inputs = {name: {0: "batch", 1: "sequence"} for name in sample}
    outputs = {"logits": {0: "batch"}}
    exporting.write(module, sample, source, inputs=inputs, outputs=outputs, dynamo=True)
    exporting.check(module, source, _padded_batch(ids, 3, 13))
    exporting.quantize_dynamically(source, original.file(folder, "dynamic"))
