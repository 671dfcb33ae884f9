"""ncnn's files, by pnnx from TorchScript."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import ncnn
import pnnx
import torch

from model_suite.original import Original

from . import NotConvertibleError

TYPES = {"float32": "f32", "int64": "i64"}


def write_f32(original: Original, _source: Path, target: Path) -> None:
    """Takes the first input alone: pnnx cannot convert an attention mask, which is all ones."""
    x = next(iter(original.feeds.values()))
    shape = f"[{','.join(map(str, x.shape))}]{TYPES[x.dtype.name]}"
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        traced = torch.jit.trace(original.module, torch.from_numpy(x), check_trace=False)
        traced.save(Path(folder, "model.pt"))
        command = [pnnx.EXEC_PATH, "model.pt", f"inputshape={shape}", "fp16=0"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        if ncnn.Net().load_param(str(Path(folder, "model.ncnn.param"))) != 0:
            raise NotConvertibleError("pnnx writes layers that ncnn lacks")
        for suffix in (".bin", ".param"):
            shutil.move(Path(folder, f"model.ncnn{suffix}"), target.with_suffix(suffix))


def write_int8(_original: Original, _source: Path, _target: Path) -> None:
    raise NotConvertibleError("its int8 tools are not in its Python package")
