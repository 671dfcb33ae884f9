"""Runs the benchmarks, and draws the tables and the chart.

Each part is a run of a script, and saves its raw results case by case as PART.json in the results
folder. Only the parts that --parts names are measured, drawn, judged and written into the docs.
With --cases, only some of their cases are measured again, and the rest are kept.

The exit status is 1 if a part misses a target; the misses are listed at the end.
"""

import argparse
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import chart
import environment
import lowbit
from model_suite import targets
from model_suite.runtimes import PEERS
from parts import MODELS, Part, Results

BENCH = Path(__file__).parent
DOCS = BENCH.parent / "docs"


@dataclass(frozen=True)
class Run:
    """A script, with its options for a run that is worth publishing."""

    script: str
    options: str = ""
    needs_suite: bool = True
    """Whether it reads the files of prepare_models.py."""

    @property
    def part(self) -> Part:
        return import_module(self.script).PART


RACE = "--suite targets --rounds 4 --seconds 2.5"
CAPPED = "models_avx2"
RUNS = {
    "models": Run("models", f"{RACE} --peers {' '.join(PEERS)}"),
    # The other peers cannot be held to AVX2.
    CAPPED: Run("models", f"{RACE} --avx2 --peers openvino pytorch"),
    "other_models": Run("models", "--suite others"),
    "sequence_lengths": Run("sequence_lengths", "--rounds 30 --runs 100"),
    "language": Run("language", needs_suite=False),
    "tflite": Run("tflite", "--rounds 5"),
    "operators": Run("operators", needs_suite=False),
    "low_bit_operators": Run("low_bit_operators", needs_suite=False),
    "sweep": Run("sweep", needs_suite=False),
    "full_range": Run("full_range", "--suite targets"),
    "footprint": Run("footprint", "--suite targets"),
    "weight_cache": Run("weight_cache", needs_suite=False),
    "batches": Run("batches", "--suite targets"),
    "small_model": Run("small_model", needs_suite=False),
    "pytorch": Run("pytorch_modules", needs_suite=False),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=RUNS, default=list(RUNS))
    add("--cases", nargs="+", metavar="TEXT", default=[], help="only those with one in their name")
    add("--redraw", action="store_true", help="measure nothing")
    add("--update-docs", action="store_true", help="rewrite docs/performance.md and docs/speed.svg")
    add("--quick", action="store_true", help="one round, to see that everything runs")
    add("--folder", type=Path, default=MODELS, help="the models; those that it lacks are made")
    add("--results", type=Path, default=BENCH / "results")
    environment.add_avx2_option(parser)
    args = parser.parse_args()
    if args.quick and args.update_docs:
        parser.error("one round is too few to publish")
    return args


def has_better_than_avx2(args: argparse.Namespace) -> bool:
    cpu = lowbit.cpu_info()
    return not args.avx2 and "avx2" in cpu.available[: cpu.available.index(cpu.isa)]


def prepare_models(folder: Path) -> None:
    stems = (*targets.TARGETS, *targets.WITHOUT_TARGET)
    absent = {stem.split(".")[0] for stem in stems if not (folder / f"{stem}.onnx").exists()}
    if absent:
        options = "--output", folder, "--models", *sorted(absent)
        subprocess.run([sys.executable, BENCH / "prepare_models.py", *options], check=True)


def measure(name: str, args: argparse.Namespace) -> None:
    """The script prints its own table. Its verdict is read from its results."""
    run, file = RUNS[name], args.results / f"{name}.json"
    # Or a script that cannot start would pass old figures off as new.
    if file.exists() and not args.cases:
        file.replace(file.with_suffix(".previous.json"))
    options = [*args.cases, *run.options.split(), "--folder", args.folder, "--save", file]
    if args.quick:
        options += ["--rounds", "1", *(["--seconds", "0"] if "--seconds" in options else [])]
    if args.avx2:
        options.append("--avx2")
    print(f"\n## {name}\n", flush=True)
    start = time.perf_counter()
    subprocess.run([sys.executable, BENCH / f"{run.script}.py", *options], check=False)
    print(f"\n{name} took {time.perf_counter() - start:.0f} s.", flush=True)


def replace_marked(page: str, name: str, text: str) -> str:
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{opening}.*?{closing}", re.DOTALL)
    if not pattern.search(page):
        sys.exit(f"docs/performance.md has no {opening} with a {closing} after it")
    return pattern.sub(lambda _: f"{opening}\n\n{text}\n\n{closing}", page)


def update_docs(results: dict[str, Results], args: argparse.Namespace) -> None:
    machines = {each.machine for name, each in results.items() if name != CAPPED}
    if len(machines) > 1:
        sys.exit(f"the docs are unchanged, since the results mix {' and '.join(sorted(machines))}")
    texts = {name: RUNS[name].part.markdown(each) for name, each in results.items()}
    if "models" in results:
        texts["setting"] = f"{results['models'].setting}."
        texts["chart"] = "![lowbit's speed over its peers](speed.svg)"
        if not has_better_than_avx2(args):
            texts[CAPPED] = "This run has no separate table for AVX2, since it used nothing better."
    file = DOCS / "performance.md"
    page = file.read_text(encoding="utf-8")
    for name, text in texts.items():
        page = replace_marked(page, name, text)
    file.write_text(page, encoding="utf-8")
    if "models" in results:
        chart.draw(results["models"], results.get(CAPPED), DOCS / "speed.svg")


def main() -> None:
    args = parse_arguments()
    names = [name for name in RUNS if name in args.parts and name != CAPPED]
    if {"models", CAPPED} & {*args.parts} and has_better_than_avx2(args):
        names.insert(names.count("models"), CAPPED)
    if not args.redraw:
        if any(RUNS[name].needs_suite for name in names):
            prepare_models(args.folder)
        for name in names:
            measure(name, args)

    paths = {name: args.results / f"{name}.json" for name in names}
    results = {name: Results.load(path) for name, path in paths.items() if path.exists()}
    if args.redraw:
        for name, each in results.items():
            print(f"\n## {name}\n\n{each.setting}\n\n{RUNS[name].part.markdown(each)}")
    if "models" in results:
        chart.draw(results["models"], results.get(CAPPED), args.results / "speed.svg")
    if args.update_docs:
        update_docs(results, args)

    misses = [f"{name}: it has no results" for name in names if name not in results]
    for name, each in results.items():
        misses += [f"{name}: {miss}" for miss in RUNS[name].part.all_misses(each)]
    if misses:
        sys.exit("\n".join(["\n## Misses\n", *misses]))


if __name__ == "__main__":
    main()
