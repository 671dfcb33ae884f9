"""The language models of the digests, and what tests/digest/main.cpp computes with them."""

import sys
from pathlib import Path

import numpy as np

import lowbit

sys.path.append(str(Path(__file__).parents[1] / "language"))

from tiny_language_models import CONFIGS, Type, random_blocks, rewrite, write_gguf

BLOCK_TYPES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS"


def write_all(folder):
    """One model has a matrix in each block format, and two have most of the other options."""
    sizes = {"hidden_size": 256, "intermediate_size": 32, "head_dim": 8}
    plain = write_gguf(folder / "floats", CONFIGS["llama"] | sizes)
    rows = {"attn_q": 32, "attn_k": 16, "attn_v": 16, "ffn_gate": 32, "ffn_up": 32}
    shapes = {f"blk.{layer}.{name}": count for layer in range(2) for name, count in rows.items()}
    shapes |= {"token_embd": 40, "output": 40}
    tensors = {
        f"{name}.weight": random_blocks(Type[kind], (count, 256))[0]
        for (name, count), kind in zip(shapes.items(), BLOCK_TYPES.split(), strict=True)
    }
    yield rewrite(plain, folder / "blocks.gguf", tensors=tensors)
    for name in ("gemma3-capped", "phi3-longrope"):
        yield write_gguf(folder / name, CONFIGS[name], "Q8_0")


def results(path):
    tokens = [i * i % 37 for i in range(140)]
    arrays, text = {}, []
    for cache in ("f16", "int8"):
        context = lowbit.LanguageModel(path, threads=1, cache=cache).context()
        arrays[f"logits, {cache} cache"] = context.feed(tokens, every=True)
        sampler = lowbit.Sampler(repetition_penalty=1.25, temperature=2, top_p=0.875, seed=0)
        token = tokens[0]
        for _ in range(12):
            token = sampler.sample(context.feed([token]), context.tokens)
            text.append(token)
    return arrays | {"text": np.int32(text)}
