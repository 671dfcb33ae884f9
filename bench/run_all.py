"""Runs every benchmark, and draws the tables and the chart. It takes a quarter of an hour.

Each part is a script of its own, and saves its raw results case by case as PART.json in the results
folder. The tables are drawn from all the files there, so one part can be run again alone. So can
one case: run its script with its name and --save, and then this one with --redraw.

The exit status is 1 if a part misses a target; the misses are listed at the end.
"""

import argparse
import re
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import chart
import environment
from model_suite.runtimes import PEERS
from parts import MODELS, Part, Results

BENCH = Path(__file__).parent
DOCS = BENCH.parent / "docs"

# Each part's options for a run that is worth publishing.
PARTS = {
    "models": ["--rounds", "6", "--seconds", "12", "--peers", *PEERS],
    "operators": [],
    "sweep": [],
    "full_range": [],
    "footprint": [],
    "batches": [],
    "small_model": [],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="measure only these")
    add("--redraw", action="store_true", help="measure nothing")
    add("--update-docs", action="store_true", help="rewrite docs/performance.md and docs/speed.svg")
    add("--quick", action="store_true", help="one round, to see that everything runs")
    add("--folder", type=Path, default=MODELS, help="the models; they are made if there is none")
    add("--results", type=Path, default=BENCH / "results")
    environment.add_avx2_option(parser)
    args = parser.parse_args()
    if args.quick and args.update_docs:
        parser.error("one round is too few to publish")
    return args


def part(name: str) -> Part:
    return import_module(name).PART


def measure(name: str, args: argparse.Namespace) -> None:
    """The script prints its own table. Its verdict is read from its results."""
    file = args.results / f"{name}.json"
    if file.exists():  # Or a script that cannot start would pass old figures off as new.
        file.replace(file.with_suffix(".previous.json"))
    options = [*PARTS[name], "--folder", args.folder, "--save", file]
    if args.quick:
        options += ["--rounds", "1", *(["--seconds", "0"] if "--seconds" in options else [])]
    if args.avx2:
        options.append("--avx2")
    print(f"\n## {name}\n", flush=True)
    start = time.perf_counter()
    subprocess.run([sys.executable, BENCH / f"{name}.py", *options], check=False)
    print(f"\n{name} took {time.perf_counter() - start:.0f} s.", flush=True)


def replace_marked(page: str, name: str, text: str) -> str:
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{opening}.*?{closing}", re.DOTALL)
    if not pattern.search(page):
        sys.exit(f"docs/performance.md has no {opening} with a {closing} after it")
    return pattern.sub(lambda _: f"{opening}\n\n{text}\n\n{closing}", page)


def update_docs(results: dict[str, Results]) -> None:
    if len(machines := {each.machine for each in results.values()}) > 1:
        sys.exit(f"the docs are unchanged, since the results mix {' and '.join(sorted(machines))}")
    file = DOCS / "performance.md"
    page = file.read_text(encoding="utf-8")
    for name, each in results.items():
        page = replace_marked(page, name, part(name).markdown(each))
    if "models" in results:
        page = replace_marked(page, "setting", f"{results['models'].setting}.")
        page = replace_marked(page, "chart", "![lowbit's speed over its peers](speed.svg)")
        chart.draw(results["models"], DOCS / "speed.svg")
    file.write_text(page, encoding="utf-8")


def main() -> None:
    args = parse_arguments()
    if not args.redraw:
        if not any(args.folder.glob("*.onnx")):
            script = BENCH / "prepare_models.py"
            subprocess.run([sys.executable, script, "--output", args.folder], check=True)
        for name in args.parts:
            measure(name, args)

    paths = {name: args.results / f"{name}.json" for name in PARTS}
    results = {name: Results.load(path) for name, path in paths.items() if path.exists()}
    if args.redraw:
        for name, each in results.items():
            print(f"\n## {name}\n\n{each.setting}\n\n{part(name).markdown(each)}")
    if "models" in results:
        chart.draw(results["models"], args.results / "speed.svg")
    if args.update_docs:
        update_docs(results)

    misses = [f"{name}: it has no results" for name in args.parts if name not in results]
    misses += [f"{n}: {miss}" for n, each in results.items() for miss in part(n).all_misses(each)]
    if misses:
        sys.exit("\n".join(["\n## Misses\n", *misses]))


if __name__ == "__main__":
    main()
