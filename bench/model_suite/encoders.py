"""Making the text encoders."""

import shutil
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.transformers import optimizer

import exporting

from .texts import tokens

MINILM = "Xenova/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LENGTH = 128


def minilm(folder: Path) -> None:
    """The two files as they are published, and one from ONNX Runtime's transformer optimiser."""
    source = folder / "minilm.f32.onnx"
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), source)
    quantized = hf_hub_download(MINILM, "onnx/model_quantized.onnx")
    shutil.copyfile(quantized, folder / "minilm.dynamic.onnx")
    ids = tokens(MINILM, LENGTH)
    np.savez(
        folder / "minilm.inputs.npz",
        input_ids=ids,
        attention_mask=np.ones_like(ids),
        token_type_ids=np.zeros_like(ids),
    )
    fused = optimizer.optimize_model(str(source), "bert", opt_level=0)
    fused.save_model_to_file(str(folder / "minilm.f32-fused.onnx"))


class _Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def _padded_batch(ids: np.ndarray, rows: int, length: int) -> exporting.Feeds:
    mask = np.arange(length) < length - 2 * np.arange(rows)[:, None]
    return {"input_ids": ids[:, :length] * mask, "attention_mask": mask.astype(np.int64)}


def distilbert(folder: Path) -> None:
    module = _Logits(transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT))
    ids = tokens(DISTILBERT, LENGTH)
    np.savez(folder / "distilbert.inputs.npz", **_padded_batch(ids, 1, LENGTH))
    source = folder / "distilbert.f32.onnx"
    sample = _padded_batch(ids, 2, 8)
    inputs = {name: {0: "batch", 1: "sequence"} for name in sample}
    outputs = {"logits": {0: "batch"}}
    exporting.write(module, sample, source, inputs=inputs, outputs=outputs, dynamo=True)
    exporting.check(module, source, _padded_batch(ids, 3, 13))
    exporting.quantize_dynamically(source, folder / "distilbert.dynamic.onnx")
