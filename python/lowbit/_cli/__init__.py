"""The `lowbit` command: a module for each subcommand, with its `add_parser` and `execute`."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NoReturn

from .. import __version__
from .._errors import Error
from .arguments import Parser, UsageError
from .display import printable

_COMMANDS = ("run", "chat", "generate", "bench", "inspect", "quantize", "compare", "demo")
_INTERRUPTED = 130
_BROKEN_PIPE = 141
_STOPPING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


def _parser(names: Sequence[str] = _COMMANDS) -> argparse.ArgumentParser:
    parser = Parser(
        prog="lowbit",
        description="Quantizes ONNX models, and runs them and language models on the CPU.",
        epilog="Start with `lowbit demo`. `lowbit COMMAND --help` has options and examples.",
    )
    parser.add_argument("--version", action="version", version=f"lowbit {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in names:
        command = importlib.import_module(f".{name}", __name__)
        command.add_parser(commands).set_defaults(execute=command.execute)
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    # Importing the other commands would delay the one that is asked for.
    parser = _parser(argv[:1] if argv and argv[0] in _COMMANDS else _COMMANDS)
    # argparse takes a list of positionals in one piece, so inputs that follow an option are left.
    args, rest = parser.parse_known_args(argv)
    if rest and ("inputs" not in args or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if "execute" not in args:
        parser.print_help(sys.stderr)
        parser.exit(2)
    if rest:
        args.inputs += rest
    return args


class _Stopped(BaseException):
    """Like KeyboardInterrupt, it lets temporary files be removed on the way out."""


def _stop(number: int, frame: object) -> NoReturn:
    for each in _STOPPING_SIGNALS:
        signal.signal(each, signal.SIG_IGN)  # A closing terminal sends more than one.
    raise _Stopped(number)


def _die_of(number: int) -> NoReturn:
    """A shell stops its loop or script only for a child that died of the signal."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    sys.exit(128 + number)


def program() -> NoReturn:
    """`main`, and the end of the process."""
    handled = [each for each in _STOPPING_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    try:
        for number in handled:  # Those that are ignored, as under nohup, stay so.
            signal.signal(number, _stop)
        status = main()
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
    except _Stopped as stopped:
        _die_of(stopped.args[0])
    try:
        sys.stdout.flush()
    except (OSError, AttributeError):
        # `main` has reported it. Python flushes once more as it exits; that must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    if status == _INTERRUPTED:
        _die_of(signal.SIGINT)
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, or 1 after one line on standard error. Bad usage exits with 2."""
    if sys.stdout is None:
        return _fail("standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            args = _parse(sys.argv[1:] if argv is None else argv)
        finally:
            sys.stdout.flush()  # --help and --version print, and exit.
        with ExitStack() as args.cleanup:
            args.execute(args)
        sys.stdout.flush()
    except BrokenPipeError:
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        return _INTERRUPTED
    except UsageError as error:
        return _fail(str(error), status=2)
    except (Error, OSError) as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("out of memory")
    return 0


def _fail(message: str, status: int = 1) -> int:
    print("lowbit: error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status
