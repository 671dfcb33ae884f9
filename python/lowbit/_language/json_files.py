"""The JSON files of a model's folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._errors import Error, InvalidModelError
from .._files import WatchedFile


def read_object(path: Path) -> dict[str, Any]:
    with WatchedFile(path).open() as file:
        try:
            value = json.load(file)
        except (ValueError, RecursionError) as error:
            raise InvalidModelError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidModelError(f"{path} does not hold a JSON object")
    return value


def read_optional(path: Path) -> dict[str, Any]:
    return read_object(path) if path.exists() else {}


@contextmanager
def blaming(source: Path) -> Iterator[None]:
    """Reports a missing or ill-formed field as a fault of the file that it came from."""
    try:
        yield
    except Error as error:
        if str(source) in str(error):
            raise
        raise type(error)(f"{source}: {error}") from None
    except KeyError as error:
        raise InvalidModelError(f"{source}: the field {error} is missing") from None
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError) as error:
        raise InvalidModelError(f"{source}: a field has an invalid value: {error}") from None
