"""The parser, and the arguments that several subcommands share."""

import argparse
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from .._errors import InvalidArgumentError, InvalidModelError
from .._session import InferenceSession, NodeArg
from .._weight_cache import WeightCacheReport
from . import hub
from .display import printable, warn

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Shape: TypeAlias = tuple[int, ...]

_LARGEST_RANK = 32


class UsageError(Exception):
    """Flags that are each valid, but do not go together."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when another option arrives.
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lowbit: error: {printable(message)} (see `{self.prog} --help`)\n")


def add_command(commands: Commands, name: str, summary: str, *examples: str) -> Parser:
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="\n  ".join(["examples:", *examples]),
    )


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def numbers(text: str) -> tuple[float, ...]:
    try:
        values = tuple(float(part) for part in text.split(","))
    except ValueError:
        values = ()
    if not values or not all(map(math.isfinite, values)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers such as 0.5,0.5,0.5")
    return values


def number(text: str, wanted: str, is_valid: Callable[[float], bool] = math.isfinite) -> float:
    try:
        if is_valid(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")


def sizes(text: str) -> Shape:
    parts = [part.strip() for part in re.split("[x,]", text.strip("[]()"))]
    if len(parts) > _LARGEST_RANK or not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of sizes such as 224x224")
    return tuple(map(int, parts))


def _named_shape(text: str) -> tuple[str, Shape]:
    name, _, shape = text.rpartition("=")
    return name, sizes(shape)


def add_model(parser: Parser) -> None:
    text = "an ONNX or TFLite file, or hf://OWNER/REPO/PATH.onnx"
    parser.add_argument("model", type=hub.model_argument, metavar="MODEL", help=text)


def add_signature(parser: Parser) -> None:
    parser.add_argument(
        "--signature", metavar="KEY", help="a TFLite model's entry point (default: its main one)"
    )


def add_threads(parser: Parser) -> None:
    parser.add_argument(
        "--threads", type=positive_int, metavar="N", help="default: one for each physical core"
    )


def add_weight_cache(parser: Parser) -> None:
    parser.add_argument(
        "--weight-cache",
        metavar="FOLDER",
        help="keep the packed weights there, so that later loads are quick and share them",
    )


def warn_of_unused_cache(report: WeightCacheReport) -> None:
    if report.problem:
        warn([f"the weight cache is not used: {report.problem}"])


def load_session(model: Path, args: argparse.Namespace, threads: int | None) -> InferenceSession:
    session = InferenceSession(
        model, signature=args.signature, threads=threads, weight_cache=args.weight_cache
    )
    warn_of_unused_cache(session.weight_cache)
    return session


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_shapes(parser: Parser) -> None:
    parser.add_argument(
        "--shape",
        type=_named_shape,
        action="append",
        default=[],
        dest="shapes",
        metavar="[NAME=]SHAPE",
        help="an input's shape, such as 8x3x224x224 (default: 1 for each free axis)",
    )


def inputs_by_name(session: InferenceSession) -> dict[str, NodeArg]:
    return {value.name: value for value in session.get_inputs()}


def input_name(names: Mapping[str, NodeArg], name: str) -> str:
    """Checks a name from the command line; it may be empty if the model has one input."""
    if name in names:
        return name
    if not name and len(names) == 1:
        return next(iter(names))
    problem = f'the model has no input "{name}"' if name else "say which input is meant, as NAME="
    listed = ", ".join(f'"{known}"' for known in names) or "none"
    raise InvalidArgumentError(f"{problem}; the model's inputs are: {listed}")


def input_shapes(session: InferenceSession, args: argparse.Namespace) -> dict[str, Shape]:
    names = inputs_by_name(session)
    return {input_name(names, name): shape for name, shape in args.shapes}


@contextmanager
def asking_for_shapes(session: InferenceSession, sized: Collection[str]) -> Iterator[None]:
    """Says what to do if the model refuses the 1 that the free axes of the other inputs get."""
    try:
        yield
    except (InvalidArgumentError, InvalidModelError) as error:
        free = [
            value
            for value in session.get_inputs()
            if value.name not in sized
            and not (value.shape and all(isinstance(size, int) for size in value.shape))
        ]
        if not free:
            raise
        flags = " ".join(f"--shape {value.name}={_shape_pattern(value)}" for value in free[:3])
        raise InvalidArgumentError(
            f"{error}. Free axes were taken as 1; give real sizes with {flags}"
            + (" and so on" if free[3:] else "")
        ) from None


def _shape_pattern(value: NodeArg) -> str:
    return "x".join(str(size) if isinstance(size, int) else "N" for size in value.shape) or "SHAPE"
