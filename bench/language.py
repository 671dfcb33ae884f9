"""Races language models against llama.cpp on the same GGUF file, and against ONNX Runtime GenAI on
its builder's int4 file. The models are SmolLM2 Instruct. Linux only.

  prompt       512 tokens at once, from an empty context
  generation   single steps after 16 tokens, without sampling or speculation. If `make bench` has
               built the probes, also a plain read of as many bytes as the file has.
  long         the same after 2,048 tokens
  typos        correcting a text of 300 words with speculation, over our plain generation
  free         the same for a story, where guesses seldom help
  batch        a step of eight contexts, over a step of one
  memory       how far the resident size grows, from the load to the end of a prompt of 512 tokens
  start        from the load to the first token of a chat, in a fresh process that has imported both
               libraries. The file is in the system's cache.
  divergence   the mean KL divergence over that text, from llama.cpp's logits on the f16 file

Contestants take turns until --rounds or --seconds is reached, and a ratio is the median of the
rounds' ratios. llama.cpp runs with and without flash attention, and the faster counts. The first
run also downloads, converts and quantizes the models into --folder (10 GB).

The exit status is 1 if a figure misses its target.
"""

import argparse
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import report
from parts import Arguments, Measurement, Measurements, Part, matching, speedup

GENAI = "135m.genai-int4"
CASES = [
    f"{size}.{form}" for size in ("135m", "360m", "1.7b") for form in ("Q4_0", "Q4_K_M", "Q8_0")
]
HEADINGS = {
    "prompt": "Prompt of 512, tokens/s",
    "generation": "Generating, tokens/s",
    "long": "After 2,048, tokens/s",
    "typos": "Typos, tokens/s with / without speculation",
    "free": "Free text, likewise",
    "batch": "Eight contexts / one, tokens/s",
    "memory": "Peak / allowed, MB",
    "start": "First token, ms",
    "divergence": "KL divergence",
}
TABLES = (
    ("prompt", "generation", "long"),
    ("typos", "free", "batch"),
    ("start", "memory", "divergence"),
)
READ = "plain read"
LEAST_SHARE_OF_READ = 0.9


def targets(name: str) -> dict[str, float]:
    """The rows of a case. Each has the least speed over its peer, or else the most of a cost."""
    if name == GENAI:
        return {"prompt": 1, "generation": 1, "long": 1}
    common = {"start": 1, "memory": 1, "generation": 1.25, "divergence": 1.05}
    if name.startswith("1.7b"):
        return common | {"prompt": 2, "typos": 1.8, "free": 0.97, "batch": 3}
    return common | {"prompt": 1.6, "long": 2.5}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rows", nargs="+", choices=HEADINGS, default=list(HEADINGS), help="measure only these")
    add("--seconds", type=float, default=2.5, help="a row starts no new round after this long")
    add("--threads", type=int, default=2)
    add("--prepare", action="store_true", help="only make the models' files")


def cases(args: Arguments) -> list[str]:
    return [name for name in matching([*CASES, GENAI], args) if targets(name).keys() & args.rows]


def packages(args: Arguments) -> list[str]:
    return ["llama_cpp_python", *(["onnxruntime_genai"] if GENAI in cases(args) else [])]


def measure(name: str, args: Arguments) -> Measurement:
    from language_race import files, footprint, rows

    case = files.Case(args.folder, *name.rsplit(".", 1))
    path = case.model()
    wanted = [row for row in targets(name) if row in args.rows and not args.prepare]
    results = {}
    # These two fork, so they come before any thread is started.
    if "start" in wanted:
        results["start"] = footprint.start(path, args.threads, args.rounds, args.seconds)
    if "memory" in wanted:
        results["memory"] = footprint.memory(path, args.threads)
    if rest := [row for row in wanted if row not in results]:
        race = rows.Race(case, args)
        results |= {row: getattr(race, row)() for row in rest}
    return results


@dataclass(frozen=True)
class Verdict:
    figures: str
    ratio: str
    is_met: bool


def judge(row: str, result: Measurement, target: float) -> Verdict:
    if row in ("memory", "divergence"):
        ours, theirs = result.values()
        shown = (f"{x / 1e6:.0f}" if row == "memory" else f"{x:.3g}" for x in (ours, theirs))
        return Verdict(" / ".join(shown), f"{ours / theirs:.2f}x", ours <= target * theirs)
    seconds = {name: statistics.median(times) for name, times in result.items()}
    peer = min(seconds.keys() - {"lowbit", READ}, key=seconds.get)
    gain = speedup(result["lowbit"], result[peer])
    values = [seconds[x] * 1e3 if row == "start" else 1 / seconds[x] for x in ("lowbit", peer)]
    figures = " / ".join(f"{value:.{0 if value >= 100 else 1}f}" for value in values)
    if READ not in result:
        return Verdict(figures, f"{gain:.2f}x", gain >= target)
    share = speedup(result["lowbit"], result[READ])
    is_met = gain >= target or (share >= LEAST_SHARE_OF_READ and gain >= 1)
    return Verdict(figures, f"{gain:.2f}x, {share:.0%} of a read", is_met)


def verdicts(name: str, results: Measurement) -> dict[str, Verdict]:
    return {row: judge(row, result, targets(name)[row]) for row, result in results.items()}


def misses(name: str, results: Measurement) -> Iterator[str]:
    for row, verdict in verdicts(name, results).items():
        if not verdict.is_met:
            yield f"{row} is at {verdict.ratio}, and its target is {targets(name)[row]}x"


def render(measurements: Measurements) -> str:
    judged = {name: verdicts(name, results) for name, results in measurements.items()}

    def cell(verdict: Verdict | None) -> str:
        if verdict is None:
            return ""
        return f"{verdict.figures} ({report.bold_if(not verdict.is_met, verdict.ratio)})"

    def table(rows: tuple[str, ...]) -> str:
        rows = [row for row in rows if any(row in each for each in judged.values())]
        lines = [
            [f"`{name}`", *(cell(each.get(row)) for row in rows)]
            for name, each in judged.items()
            if each.keys() & rows
        ]
        return report.table(["lowbit / peer", *map(HEADINGS.get, rows)], lines) if lines else ""

    return report.paragraphs(*map(table, TABLES))


PART = Part(__doc__, cases, measure, render, misses, 15, packages, add_options)

if __name__ == "__main__":
    PART.main()
