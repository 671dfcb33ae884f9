"""A comparison's figures as text, for the terminal and the page alike."""

from ..._compare.report import Comparison, Layer, Output, Unmatched
from ..display import decibel_text, duration_text

LAYER_FIGURES = ("own", "so far", "clipped", "time")
LAYER_HEADINGS = ("layer", "operators", "runs in", *LAYER_FIGURES)
OUTPUT_HEADINGS = ("output", "SQNR", "top-1 agreement")
WORST_COUNT = 3

_ABSENT = "-"


def layer_cells(layer: Layer) -> list[str]:
    return [
        layer.name,
        layer.operators,
        layer.precision or _ABSENT,
        decibel_text(layer.own_sqnr),
        decibel_text(layer.sqnr_so_far),
        _clipped_text(layer.clipped),
        _ABSENT if layer.seconds is None else duration_text(layer.seconds),
    ]


def _clipped_text(share: float | None) -> str:
    if not share:
        return _ABSENT if share is None else "0"
    return f"{share:.3%}" if share >= 1e-5 else "<0.001%"


def output_cells(output: Output) -> list[str]:
    return [
        output.name,
        _ABSENT if output.sqnr is None else decibel_text(output.sqnr),
        _ABSENT if output.agreement is None else f"{output.agreement:.1%}",
    ]


def time_text(result: Comparison) -> str:
    return (
        f"A run takes {duration_text(result.seconds)}. "
        "A layer with no time is fused into another, or does no work in a run."
    )


def unmatched_text(layer: Unmatched) -> str:
    where = f'it counts in "{layer.measured_with}"' if layer.measured_with else "it is not measured"
    return f"{layer.reason}, so {where}"
