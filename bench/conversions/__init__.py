"""The suite's models in the peers' own formats, made by the tools of each peer's makers.

A peer's module has `write_f32` and `write_int8`, or one of them. Each takes the `Original`, its
float ONNX file and the path to write, and raises if it cannot.
"""

import traceback
from importlib import import_module
from pathlib import Path

from model_suite import files, targets
from model_suite.original import Original


class NotConvertibleError(Exception):
    """A known limit of a peer or its tools, in words that follow the peer's name in a table."""


def convert(original: Original, folder: Path, peer: str) -> None:
    """Writes the peer's files, or in place of each the reason why there is none."""
    converter = import_module(f"{__name__}.to_{peer}")
    for precision in targets.raced_precisions(original.name):
        if not (write := getattr(converter, f"write_{precision}", None)):
            continue
        target = files.converted(original.file(folder, precision), peer)
        target.parent.mkdir(exist_ok=True)
        files.excuse_for(target).unlink(missing_ok=True)
        try:
            if peer not in original.converted_for:
                raise NotConvertibleError("the speech models are not converted for it")
            write(original, original.file(folder, "f32"), target)
        except NotConvertibleError as error:
            _excuse(target, str(error))
        except Exception as error:  # Each tool has exceptions of its own.
            traceback.print_exc()
            _excuse(target, f"its converter fails with {type(error).__name__}")


def _excuse(target: Path, reason: str) -> None:
    print(f"{target.name} is not written: {reason}")
    target.unlink(missing_ok=True)
    files.excuse_for(target).write_text(reason, encoding="utf-8")
