"""The README's chart: lowbit's speed over ONNX Runtime, and over the fastest peer of each model."""

from functools import partial
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from model_suite import model_table, targets
from parts import Measurement, Measurements, Results

# The background is the page's, so these are middle tones that show on white and on black.
INK, BLUE, ORANGE, GREEN = "#78818c", "#3b82d6", "#d9730d", "#2f9e6e"
STYLE = {
    "font.size": 10.5,
    "svg.hashsalt": "lowbit",  # The same figures give the same file.
    **dict.fromkeys(["text.color", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
}
THREADS = "1"
BARS = 0.76  # Of a row's height.


def _label(stem: str) -> str:
    bits = ", 4-bit" if stem.endswith(".int4") else ""
    return targets.title_of(stem) + bits


def _over_onnx_runtime(model: Measurement) -> tuple[float, str]:
    return model_table.ratios(model, "onnxruntime")[THREADS], ""


def _draw_panel(axes: Axes, title: str, models: Measurements, capped: Measurements) -> None:
    over_fastest = partial(model_table.over_fastest, threads=THREADS)
    series = [
        ("over ONNX Runtime", BLUE, models, _over_onnx_runtime),
        ("over the fastest peer", ORANGE, models, over_fastest),
    ]
    if capped:
        series.append(("with it and the peers held to AVX2", GREEN, capped, over_fastest))
    height = BARS / len(series)
    for number, (name, colour, source, ratio) in enumerate(series):
        bars = {
            index + height * (number + 0.5) - BARS / 2: ratio(source[stem])
            for index, stem in enumerate(models)
            if stem in source and model_table.timed_peers(source[stem])
        }
        axes.barh(list(bars), [x for x, _ in bars.values()], height * 0.9, color=colour, label=name)
        for place, (x, peer) in bars.items():
            # A loss is written beyond the line at 1x, which would otherwise cross it.
            axes.text(max(x, 1), place, f"  {x:.2f}x  {peer}", va="center_baseline", size=9.5)
    axes.axvline(1, color=INK, linewidth=1, linestyle=(0, (3, 2)))
    axes.set_yticks(range(len(models)), map(_label, models))
    axes.set_ylim(len(models) - 0.5, -0.5)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.margins(x=0.25)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Results, capped: Results | None, path: Path) -> None:
    """Draws the models that have a target and ran beside ONNX Runtime, if there are any."""
    panels: dict[str, Measurements] = {}
    for stem, model in results.cases.items():
        if targets.target_of(stem) and THREADS in model["runs"].get("onnxruntime", {}):
            precision = "f32" if targets.precision_of(stem) == "f32" else "int8"
            panels.setdefault(precision, {})[stem] = model
    if not panels:
        return
    heights = [len(models) for models in panels.values()]
    with mpl.rc_context(STYLE):
        row = 0.63 if capped else 0.42
        figure = Figure(figsize=(8, 1.7 + row * sum(heights)), layout="constrained")
        grid = figure.subplots(len(panels), sharex=True, height_ratios=heights, squeeze=False)
        for axes, (title, models) in zip(grid.flat, panels.items(), strict=True):
            _draw_panel(axes, title, models, capped.cases if capped else {})
        handles, names = grid.flat[0].get_legend_handles_labels()
        names = [f"lowbit's speed {name}" for name in names]
        figure.legend(handles, names, loc="outside upper center", ncols=2, frameon=False)
        figure.supxlabel(f"One thread, batch 1. {results.machine}.", fontsize=9)
        figure.savefig(path, transparent=True, metadata={"Date": None})
