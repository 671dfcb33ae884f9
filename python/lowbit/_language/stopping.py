"""Ending a stream of text at a stop string."""

from collections.abc import Iterable
from typing import Any

from .._errors import InvalidArgumentError


class StopStrings:
    """Holds back the end of the text for as long as a stop string may be starting there."""

    def __init__(self, stop: str | Iterable[str]) -> None:
        is_single = isinstance(stop, str) or not isinstance(stop, Iterable)
        self._stops: list[Any] = [stop] if is_single else list(stop)
        if not all(isinstance(each, str) and each for each in self._stops):
            raise InvalidArgumentError("each stop string must be a str that is not empty")
        self._longest = max(map(len, self._stops), default=0)
        self._held = ""
        self.found = False

    def add(self, piece: str) -> str:
        """The text that is now certain to come before any stop string."""
        text = self._held + piece
        if starts := [start for stop in self._stops if (start := text.find(stop)) >= 0]:
            self.found, self._held = True, ""
            return text[: min(starts)]
        possible = range(max(len(text) - self._longest + 1, 0), len(text))
        cut = next((i for i in possible if self._may_start(text[i:])), len(text))
        self._held = text[cut:]
        return text[:cut]

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held

    def _may_start(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self._stops)
