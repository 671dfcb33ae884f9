"""The page's plots, as inline SVG. Layers go by their numbers, and names appear only as tooltips,
so no text of a model's reaches matplotlib."""

import io
import math
from collections.abc import Callable, Collection, Sequence
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from ..._compare.report import Comparison
from ..display import printable
from . import wording

# Text would be too small in a plot that is shrunk to a phone, so the style sheet picks one of two.
_WIDTHS = {"wide": 10.0, "narrow": 3.8}
# Stand-ins for the style sheet's colours, which follow the reader's light or dark theme.
_COLOURS = {
    "muted": "#000001",
    "rule": "#000002",
    "bar": "#000003",
    "alert": "#000004",
    "ink": "#000005",
}
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9.5,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color"), _COLOURS["muted"]),
    "ytick.color": _COLOURS["muted"],
    "ytick.major.size": 0,
    "grid.color": _COLOURS["rule"],
}
# Beyond this there is only the rounding of f32, which would flatten the rest of the plot.
_BEST_DB = 90


def errors(result: Comparison) -> str:
    own = np.array([layer.own_sqnr for layer in result.layers])
    so_far = np.array([layer.sqnr_so_far for layer in result.layers])
    shown = [value for value in (*own, *so_far) if -math.inf < value < _BEST_DB] or [0, _BEST_DB]
    floor, ceiling = max(shown) + 3, min(shown) - 3

    def draw(axes: Axes) -> None:
        heights = np.clip(own, ceiling, floor) - floor
        _bars(axes, list(heights), result.worst(wording.WORST_COUNT), bottom=floor)
        line = np.clip(so_far, ceiling, floor)
        axes.plot(range(1, len(line) + 1), line, ".-", color=_COLOURS["ink"], lw=1.2, ms=3)
        axes.set_ylim(floor, ceiling)

    return _plot(result, "error", "dB", 2.9, draw)


def clipping(result: Comparison) -> str:
    shares = [100 * (layer.clipped or 0) for layer in result.layers]
    return _plot(result, "clipping", "%", 1.7, lambda axes: _bars(axes, shares))


def times(result: Comparison) -> str:
    seconds = [layer.seconds or 0 for layer in result.layers]
    unit, factor = ("ms", 1e3) if max(seconds) >= 1e-3 else ("us", 1e6)
    heights = [factor * each for each in seconds]
    return _plot(result, "time", unit, 1.7, lambda axes: _bars(axes, heights))


def _bars(
    axes: Axes, heights: Sequence[float], marked: Collection[int] = (), bottom: float = 0
) -> None:
    drawn = [index for index, height in enumerate(heights) if height]
    colours = [_COLOURS["alert" if index in marked else "bar"] for index in drawn]
    numbers = [index + 1 for index in drawn]
    bars = axes.bar(numbers, [heights[index] for index in drawn], 0.76, bottom, color=colours)
    for number, bar in zip(numbers, bars, strict=True):
        bar.set_url(f"#layer-{number}")


def _plot(
    result: Comparison, title: str, unit: str, height: float, draw: Callable[[Axes], None]
) -> str:
    pictures = []
    for kind, width in _WIDTHS.items():
        # The salt keeps the identifiers of one picture apart from those of the others.
        with matplotlib.style.context(["default", _STYLE, {"svg.hashsalt": title + kind}]):
            figure = Figure(figsize=(width, height))
            # Fixed margins, so that a layer is at the same place in every plot.
            axes = figure.add_axes((0.7 / width, 0.45 / height, 1 - 0.8 / width, 1 - 0.55 / height))
            draw(axes)
            axes.set(xlim=(0.4, len(result.layers) + 0.6), xlabel="layer")
            axes.xaxis.set_major_locator(
                MaxNLocator("auto", steps=[1, 2, 5], integer=True, min_n_ticks=1)
            )
            axes.yaxis.set_major_formatter(StrMethodFormatter(f"{{x:g}} {unit}"))
            figure.savefig(file := io.StringIO(), format="svg", transparent=True)
        pictures.append(_inline(file.getvalue(), result, kind, f"Plot of {title} by layer"))
    return "\n".join(pictures)


def _inline(svg: str, result: Comparison, kind: str, label: str) -> str:
    for name, colour in _COLOURS.items():
        svg = svg.replace(colour, f"var(--{name})")
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        # HTML has no namespaces, and each picture numbers its groups anew.
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
        if element.tag == "g":
            element.attrib.pop("id", None)
    root[:] = [child for child in root if child.tag != "metadata"]
    for link in root.findall(".//a"):
        link.attrib = {"href": link.attrib["href"]}
        number = int(link.attrib["href"].removeprefix("#layer-"))
        name, *cells = map(printable, wording.layer_cells(result.layers[number - 1]))
        facts = map(": ".join, zip(wording.LAYER_HEADINGS[1:], cells, strict=True))
        ElementTree.SubElement(link, "title").text = "\n".join([f"{number}. {name}", *facts])
    root.attrib = {"viewBox": root.attrib["viewBox"], "class": kind, "aria-label": label}
    return ElementTree.tostring(root, encoding="unicode")
