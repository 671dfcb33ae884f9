"""A comparison as one HTML page, which has no script and loads nothing."""

import html
import math
from collections.abc import Sequence
from pathlib import Path

from ... import __version__
from ..._compare.report import Comparison
from ..display import count_text, decibel_text, duration_text, printable
from . import wording

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def _text(text: object) -> str:
    """Everything that comes from a model or a path goes through this."""
    return html.escape(printable(str(text)))


def _name(name: str) -> str:
    """A long name may break after a slash."""
    return _text(name).replace("/", "/<wbr>")


def page(
    result: Comparison, paths: Sequence[Path], context: Sequence[str], command: str | None
) -> str:
    reference, quantized = (_text(path.name) for path in paths)
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    sections = [
        _headline(result),
        _worst(result),
        _unmatched(result),
        _plots(result),
        _layers(result),
        _outputs(result),
        _advice(result, command),
    ]
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{quantized} against {reference}</title>
<style>
{style}</style>
</head>
<body>
<header>
<h1>{quantized} <span>against {reference}</span></h1>
<p>{" &middot; ".join(map(_text, context))}</p>
</header>
{"".join(sections)}
<footer>Made by <code>lowbit compare</code>, version {__version__}.</footer>
</body>
</html>
"""


def _section(heading: str, explanation: str, body: str) -> str:
    return f"<section>\n<h2>{heading}</h2>\n<p>{explanation}</p>\n{body}\n</section>\n"


def _headline(result: Comparison) -> str:
    _, ((name, sqnr, *agreement), *_) = wording.output_table(result)
    cards = [
        (sqnr, f"SQNR of {name}"),
        *((share, "top-1 agreement") for share in agreement),
        (duration_text(result.seconds), f"a run, in {count_text(len(result.layers), 'layer')}"),
    ]
    items = (f"<li><b>{_text(figure)}</b> {_text(what)}</li>" for figure, what in cards)
    return f'<ul class="cards">{"".join(items)}</ul>\n'


def _worst(result: Comparison) -> str:
    items = []
    for effect in result.effects[: wording.WORST_COUNT]:
        label = _name(effect.name)
        if (row := result.position(effect.name)) is not None:
            label = f'<a href="#layer-{row + 1}">{label}</a> <small>layer {row + 1}</small>'
        items.append(f"<li><b>{decibel_text(effect.sqnr)}</b> {label}</li>")
    if not items:
        return _section("Where the error comes from", "No measured layer harms the output.", "")
    link = ' <a href="#advice">What to do</a>' if result.advice else ""
    return _section(
        "Where the error comes from",
        "These layers harm the output most. The figure is the output's SQNR, its ratio of signal "
        f"to error, from that layer alone: 6 dB less is twice the error.{link}",
        f'<ol class="worst">{"".join(items)}</ol>',
    )


def _advice(result: Comparison, command: str | None) -> str:
    if result.advice is None:
        return ""
    body = f'<pre id="advice">{_text(command)}</pre>'
    return _section("What to do", _text(wording.advice_text(result.advice)), body)


def _unmatched(result: Comparison) -> str:
    if not result.unmatched:
        return ""
    items = (
        f"<li><b>{_name(layer.name)}</b>: {_text(wording.unmatched_text(layer))}.</li>"
        for layer in result.unmatched
    )
    return _section(
        "Layers that could not be matched",
        "These have weights, but no figures of their own.",
        f'<ul class="unmatched">{"".join(items)}</ul>',
    )


def _plots(result: Comparison) -> str:
    if not result.layers:
        return ""
    from . import plots  # It imports matplotlib, which is slow.

    sections = []
    if any(min(layer.own_sqnr, layer.sqnr_so_far) < math.inf for layer in result.layers):
        legend = (
            '<i class="bar"></i> The error that a layer adds by itself. '
            '<i class="line"></i> The error so far. '
            "A taller bar is more error; each links to its row."
        )
        sections.append(_section("Error by layer", legend, plots.errors(result)))
    if any(layer.clipped for layer in result.layers):
        legend = "The share of a layer's float results that its quantized range cannot hold."
        sections.append(_section("Clipped values", legend, plots.clipping(result)))
    sections.append(_section("Time by layer", wording.time_text(result), plots.times(result)))
    return "".join(sections)


def _layers(result: Comparison) -> str:
    worst, rows = result.worst(wording.WORST_COUNT), []
    for index, layer in enumerate(result.layers):
        name, operators, precision, *figures = wording.layer_cells(layer)
        details = operators if layer.precision is None else f"{operators}, in {precision}"
        marks = f'id="layer-{index + 1}"' + (' class="worst"' if index in worst else "")
        cells = "".join(f"<td>{_text(figure)}</td>" for figure in figures)
        rows.append(
            f"<tr {marks}><td>{index + 1}</td>"
            f"<th>{_name(name)} <small>{_text(details)}</small></th>{cells}</tr>"
        )
    return _section(
        "Layers",
        "In running order, under the float model's names. Own and so far are SQNR: less is worse.",
        _table("layers", ["#", "layer", *wording.LAYER_FIGURES], rows),
    )


def _outputs(result: Comparison) -> str:
    if len(result.outputs) == 1:
        return ""
    headings, outputs = wording.output_table(result)
    rows = [
        f"<tr><th>{_name(name)}</th>{''.join(f'<td>{figure}</td>' for figure in figures)}</tr>"
        for name, *figures in outputs
    ]
    table = _table("outputs", headings, rows)
    return _section("Outputs", "Of the two files as they are.", table)


def _table(kind: str, headings: Sequence[str], rows: Sequence[str]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join(rows)
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>'
