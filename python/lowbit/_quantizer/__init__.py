"""Quantizing ONNX models. This file and `report` load without the `onnx` package."""

import os
from collections.abc import Callable, Iterable, Mapping

from numpy.typing import ArrayLike

from .._errors import InvalidArgumentError
from .._session import InferenceSession
from .options import Budget, Options
from .report import Progress, QuantizationReport, no_progress


def quantize_model(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    calibration: Iterable[Mapping[str, ArrayLike]] | None = None,
    *,
    mode: str = "auto",
    symmetric: bool = False,
    block_size: int | None = None,
    matmul_nbits: bool | None = None,
    exclude: Iterable[str] = (),
    min_sqnr: float | None = None,
    min_agreement: float | None = None,
    metric: Callable[[InferenceSession], float] | None = None,
    min_metric: float | None = None,
    threads: int = 0,
    progress: Progress | None = None,
) -> QuantizationReport:
    """Quantizes the ONNX file `source` into `target`, which is written whole or not at all.

    `calibration` yields feed dicts, as `InferenceSession.run` takes them. It is read once, and
    memory does not grow with its length. Static mode and "weight4" learn from four samples in five
    and measure quality on the fifth; the other modes use samples only to measure.

    `mode` is one of:
    - "static": int8 weights and activations in QDQ form; needs `calibration`. Activations are u8,
      or with `symmetric`, s8 with a zero point of 0.
    - "dynamic": int8 matrix products, whose inputs get a scale for each row as the model runs.
    - "weight8", "weight4": only the weights of matrix products, in blocks of `block_size` (32 by
      default), in ONNX Runtime's MatMulNBits or, if `matmul_nbits` is False, behind the standard
      DequantizeLinear, which is slower.
    - "f16": half-precision floats.
    - "mixed": static for convolutions, and for each matrix product whichever of the two suits it;
      needs `calibration`.
    - "auto": mixed for a model with convolutions, and dynamic for any other. With under five
      samples it is dynamic too, unless convolutions do nearly all the work.

    A mode refuses the options of another. `exclude` names nodes that stay as they are.

    With `calibration`, the worst layers stay in float until all these limits hold: `min_sqnr`, in
    dB, for each output against the source's, which is 15 by default, or 10 for "weight4";
    `min_agreement`, the share of rows of the first output whose largest element stays the same; and
    `min_metric`, for the value that `metric` gives to a session of the quantized model. Without
    `calibration`, a layer stays in float if its weights show that rounding would lose an input
    channel. If no layer can be quantized, `BudgetError` is raised and nothing is written.

    `threads` counts the caller; 0 means every core. `progress(stage, done, total)` is called as
    each stage of the work advances; `total` is None while it is not known.
    """
    from .pipeline import quantize  # It imports onnx, which is slow.

    if isinstance(exclude, str):
        raise InvalidArgumentError(f"exclude must be a list of names, such as [{exclude!r}]")
    options = Options(mode, symmetric, block_size, matmul_nbits, threads, frozenset(exclude))
    budget = Budget(min_sqnr, min_agreement, metric, min_metric)
    return quantize(source, target, calibration, options, budget, progress or no_progress)
