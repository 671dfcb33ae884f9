"""Frozen TorchScript. In int8 a CNN is quantized statically, and a transformer dynamically."""

import copy
from pathlib import Path

import torch
from timm.layers import BatchNormAct2d
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

from exporting import tensors
from model_suite.original import Original

ENGINE = "x86"


class _ChannelsLast(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model.to(memory_format=torch.channels_last)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image.contiguous(memory_format=torch.channels_last))


def _fusible(model: torch.nn.Module) -> torch.fx.GraphModule:
    """A copy in which Conv, BatchNorm and ReLU are plain neighbours, or PyTorch would fuse none."""
    model = copy.deepcopy(model)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, BatchNormAct2d):
            norm = torch.nn.BatchNorm2d(layer.num_features, layer.eps)
            norm.load_state_dict(layer.state_dict())
            model.set_submodule(name, torch.nn.Sequential(norm, layer.act))
    traced = torch.fx.symbolic_trace(_ChannelsLast(model).eval())
    for node in traced.graph.find_nodes(op="call_module"):
        if isinstance(traced.get_submodule(node.target), torch.nn.Identity):
            node.replace_all_uses_with(node.args[0])
            traced.graph.erase_node(node)
    traced.recompile()
    return traced


@torch.no_grad()
def _save(module: torch.nn.Module, original: Original, target: Path) -> None:
    traced = torch.jit.trace(module.eval(), tensors(original.samples[0]), check_trace=False)
    torch.jit.freeze(traced).save(target)


def write_f32(original: Original, _source: Path, target: Path) -> None:
    module = _fusible(original.module) if original.convolutional else original.module
    _save(module, original, target)


@torch.no_grad()
def _quantize_statically(original: Original) -> torch.nn.Module:
    settings = quantization.get_default_qconfig_mapping(ENGINE)
    module = _fusible(original.module)
    observed = quantize_fx.prepare_fx(module, settings, tensors(original.samples[0]))
    observed(torch.cat([tensors(sample)[0] for sample in original.samples]))
    return quantize_fx.convert_fx(observed)


def write_int8(original: Original, _source: Path, target: Path) -> None:
    torch.backends.quantized.engine = ENGINE
    if original.convolutional:
        module = _quantize_statically(original)
    else:
        settings = {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}
        module = quantization.quantize_dynamic(original.module, settings)
    _save(module, original, target)
