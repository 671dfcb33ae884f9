"""Writes out the operators that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call in
inference, which the exporter lacks. Like those, they take any nonzero element of a mask to hide."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import functional

from .linear import linear

_KEY_PADDING = 1  # The type of a mask that is [batch, keys].


def open_fused_layers(module: GraphModule) -> None:
    formulas = {
        torch._native_multi_head_attention: _attention,
        torch._transformer_encoder_layer_fwd: _encoder_layer,
    }
    for node in module.graph.nodes:
        if node.op == "call_function" and node.target in formulas:
            first = node.args[0].meta.get("example_value") if node.args else None
            if first is not None and first.is_cpu and not first.is_nested:
                node.target = formulas[node.target]


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    parts = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (linear(*each).unflatten(-1, (num_head, -1)).transpose(1, 2) for each in parts)
    shown = None
    if mask is not None:
        shown = ~(mask[:, None, None] if mask_type == _KEY_PADDING else mask).bool()
    mixed = functional.scaled_dot_product_attention(q, k, v, shown)
    result = linear(mixed.transpose(1, 2).flatten(2), proj_weight, proj_bias)
    if not need_weights:
        return result, None
    scores = q @ k.transpose(2, 3) / math.sqrt(embed_dim // num_head)
    weights = (scores if shown is None else scores.where(shown, -math.inf)).softmax(-1)
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (uses_gelu, normalizes_first, eps) = rest[:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(h: Tensor) -> Tensor:
        arguments: tuple[Any, ...] = *projections, mask, False, False, mask_type
        return _attention(h, h, h, width, heads, *arguments)[0]

    def feed_forward(h: Tensor) -> Tensor:
        return linear((functional.gelu if uses_gelu else functional.relu)(linear(h, *up)), *down)

    for branch, norm in zip((attend, feed_forward), norms, strict=True):
        if normalizes_first:
            x = x + branch(functional.layer_norm(x, [width], *norm, eps))
        else:
            x = functional.layer_norm(x + branch(x), [width], *norm, eps)
    return x
