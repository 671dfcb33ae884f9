"""What the benchmarks share. Each is a list of cases, measured into JSON and drawn from it."""

import argparse
import json
import signal
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import environment
import report
from isolation import TIMEOUT_SECONDS, MeasurementError, isolated
from lowbit._timing import Timing

Arguments = argparse.Namespace
Measurement = dict[str, Any]
Measurements = dict[str, Measurement]

MODELS = Path(__file__).parent / "models"
# The module to import, for each package whose name differs.
_MODULES = {"ai-edge-litert": "ai_edge_litert.interpreter", "llama_cpp_python": "llama_cpp"}


@dataclass
class Results:
    setting: str
    """The CPU, the back end and the versions."""
    cases: Measurements = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a case has no measurement."""

    @property
    def machine(self) -> str:
        return self.setting.split(";")[0]

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text(encoding="utf-8")))

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self)), encoding="utf-8")
        draft.replace(path)


@dataclass(frozen=True)
class Part:
    description: str
    cases: Callable[[Arguments], list[str]]
    measure: Callable[[str, Arguments], Measurement]
    render: Callable[[Measurements], str]
    misses: Callable[[str, Measurement], Iterable[str]]
    """How a case falls short."""
    rounds: int
    packages: Callable[[Arguments], list[str]] = lambda _: ["onnxruntime"]
    add_options: Callable[[argparse.ArgumentParser], None] = lambda _: None
    timeout: int = TIMEOUT_SECONDS
    """The seconds that a case may take."""

    def markdown(self, results: Results) -> str:
        failures = (f"{name} was not measured: {why}" for name, why in results.failures.items())
        tables = self.render(results.cases) if results.cases else ""
        return report.paragraphs(tables, report.bullets(failures))

    def all_misses(self, results: Results) -> list[str]:
        misses = [(name, why) for name, x in results.cases.items() for why in self.misses(name, x)]
        return [f"{name}: {why}" for name, why in [*misses, *results.failures.items()]]

    def main(self) -> None:
        parser = self._parser()
        args = parser.parse_args()
        if not (names := self.cases(args)):
            parser.error("there is no such case; if it is a model, prepare_models.py writes it")
        environment.prepare(avx2=args.avx2)
        results = _starting_results(_import_peers(self.packages(args), parser), args)
        print(results.setting + "\n", flush=True)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for name in names:
                self._record(name, args, results)
        finally:
            print(self.markdown(results), flush=True)
        if misses := self.all_misses(results):
            sys.exit("\n".join(["", *misses]))

    def _record(self, name: str, args: Arguments, results: Results) -> None:
        try:
            results.cases[name] = isolated(partial(self.measure, name, args), self.timeout)
            results.failures.pop(name, None)
        except MeasurementError as error:
            results.failures[name] = str(error)
            results.cases.pop(name, None)
        if args.save:
            results.save(args.save)

    def _parser(self) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(
            description=self.description, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        add = parser.add_argument
        add("patterns", nargs="*", metavar="TEXT", help="only the cases with one in their name")
        add("--folder", type=Path, default=MODELS, help="where the models are")
        add("--rounds", type=int, default=self.rounds)
        add("--save", type=Path, metavar="JSON", help="with TEXT, the file's other cases are kept")
        environment.add_avx2_option(parser)
        self.add_options(parser)
        return parser


def _import_peers(packages: list[str], parser: argparse.ArgumentParser) -> str:
    """Imports them once for all the cases' processes, and returns the setting."""
    for package in packages:
        try:
            import_module(_MODULES.get(package, package))
        except ImportError as error:
            parser.error(f"{error}; see bench/requirements.txt")
    return report.setting({package: version(package) for package in packages})


def _starting_results(setting: str, args: Arguments) -> Results:
    if not (args.patterns and args.save and args.save.exists()):
        return Results(setting)
    earlier = Results.load(args.save)
    if earlier.setting != setting:
        sys.exit(f"{args.save} has results from another setting: {earlier.setting}")
    return earlier


def matching(names: Iterable[str], args: Arguments) -> list[str]:
    return [name for name in names if any(pattern in name for pattern in args.patterns or [""])]


def speedup(ours: list[float], theirs: list[float]) -> float:
    """The median over the rounds of their time divided by ours."""
    return Timing(ours).speedup_over(Timing(theirs))
