"""A comparison's figures as text, for the terminal and the page alike."""

from ..._compare.report import Advice, Comparison, Layer, Unmatched
from ..display import count_text, decibel_text, duration_text

LAYER_FIGURES = ("own", "so far", "clipped", "time")
LAYER_HEADINGS = ("layer", "operators", "runs in", *LAYER_FIGURES)
WORST_COUNT = 5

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


def output_table(result: Comparison) -> tuple[list[str], list[list[str]]]:
    """The headings and the rows. Agreement has a column only if there are class scores."""
    rows = [
        [
            output.name,
            _ABSENT if output.sqnr is None else decibel_text(output.sqnr),
            _ABSENT if output.agreement is None else f"{output.agreement:.1%}",
        ]
        for output in result.outputs
    ]
    width = 2 if result.outputs[0].agreement is None else 3
    return ["output", "SQNR", "top-1 agreement"][:width], [row[:width] for row in rows]


def time_text(result: Comparison) -> str:
    return (
        f"A run takes {duration_text(result.seconds)}. "
        "A layer with no time is fused into another, or does no work in a run."
    )


def unmatched_text(layer: Unmatched) -> str:
    where = f'it counts in "{layer.measured_with}"' if layer.measured_with else "it is not measured"
    return f"{layer.reason}, so {where}"


def advice_text(advice: Advice) -> str:
    count = len(advice.exclude)
    worst = "The worst layer causes" if count == 1 else f"The {count} worst layers cause"
    earlier = count_text(len(advice.already_float), "layer")
    also = f", and the {earlier} left so before" if advice.already_float else ""
    return (
        f"{worst} about {advice.share:.0%} of the output's noise. "
        f"To keep {'it' if count == 1 else 'them'} in float{also}:"
    )
