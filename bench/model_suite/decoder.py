"""Making distilgpt2, with a key-value cache under the names that Hugging Face's exports use."""

from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from transformers.pytorch_utils import Conv1D

import exporting

from .original import Original
from .texts import tokens

DISTILGPT2 = "distilbert/distilgpt2"
PROMPT_LENGTH = 64


class _Step(torch.nn.Module):
    """Takes and returns the cache as plain tensors: each layer's keys, then its values."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys[:, :, :0], values[:, :, :0], index)
            # Set, not appended, or the graph would copy the cache twice a step.
            cache.layers[index].keys, cache.layers[index].values = keys, values
        logits = self.model(
            ids, attention_mask=mask, position_ids=positions, past_key_values=cache
        ).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def _use_linear_layers(model: torch.nn.Module) -> None:
    """GPT-2's own dense layers export as Gemm, which the 4-bit quantizer passes over."""
    for name, dense in list(model.named_modules()):
        if isinstance(dense, Conv1D):
            linear = torch.nn.Linear(*dense.weight.shape, device="meta")
            linear.weight = torch.nn.Parameter(dense.weight.T.contiguous())
            linear.bias = dense.bias
            model.set_submodule(name, linear)


def _cache_names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]


def _feeds(config: transformers.GPT2Config, ids: np.ndarray, past: int) -> exporting.Feeds:
    """The feeds that add `ids` to a cache of `past` seeded random entries."""
    batch, length = ids.shape
    shape = (batch, config.n_head, past, config.n_embd // config.n_head)
    random = np.random.default_rng(0)
    names = _cache_names("past_key_values", config.n_layer)
    return {
        "input_ids": ids,
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
    } | {name: random.standard_normal(shape, np.float32) for name in names}


def distilgpt2(name: str) -> Original:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        DISTILGPT2, attn_implementation="eager"
    )
    _use_linear_layers(model)
    prompt = tokens(DISTILGPT2, PROMPT_LENGTH)
    step = _feeds(model.config, prompt[:, :6].reshape(2, 3), past=5)
    feeds = _feeds(model.config, prompt, past=0)
    return Original(name, _Step(model).eval(), feeds, [step], has_cache=True)


def _export_float(original: Original, path: Path) -> None:
    module, config = original.module, original.module.model.config
    prompt, sample = original.feeds["input_ids"], original.samples[0]
    new = {0: "batch", 1: "sequence"}
    inputs = {name: {0: "batch", 2: "past"} for name in sample}
    inputs |= {"input_ids": new, "attention_mask": {0: "batch", 1: "total"}, "position_ids": new}
    outputs = {"logits": new}
    outputs |= {name: {0: "batch", 2: "total"} for name in _cache_names("present", config.n_layer)}
    exporting.write(module, sample, path, inputs=inputs, outputs=outputs, dynamo=False)
    cases = _feeds(config, prompt[:, :7], past=0), _feeds(config, prompt[:, :1], past=9)
    exporting.check(module, path, *cases)


def export_distilgpt2(original: Original, folder: Path) -> None:
    source = original.file(folder, "f32")
    _export_float(original, source)
    quantizer = MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    onnx.save(quantizer.model.model, original.file(folder, "int4"))
    exporting.quantize_dynamically(source, original.file(folder, "dynamic"))
