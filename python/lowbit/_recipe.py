"""The calls that built a graph, as plain data. A session keeps them, so that it can be pickled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _core
from ._errors import UnsupportedError
from ._tensor import core_input

Call: TypeAlias = tuple[str, list[int], dict[str, Any], list[int]]
"""The method, its operands, its options and its results. A handle of 0 is left out."""

BODY_OPTIONS = ("body", "then_branch", "else_branch")
"""In a recipe, each of these is a tuple of parameters, calls and results."""


def call_core(
    builder: _core.GraphBuilder, method: str, operands: Sequence[int], options: dict[str, Any]
) -> list[int]:
    if "tensor" in options:
        options = {**options, "tensor": core_input(options["tensor"])}
    return builder.call(method, operands, options)


@dataclass(frozen=True)
class Recipe:
    calls: list[Call] | None
    """None if they were not kept."""

    def kept_calls(self) -> list[Call]:
        if self.calls is None:
            raise UnsupportedError(
                "cannot pickle the session, because its GraphBuilder had picklable=False"
            )
        return self.calls

    def builder(self) -> _core.GraphBuilder:
        """A new one, on which the calls have been made again."""
        builder = _core.GraphBuilder()
        handles = {0: 0}

        def body(
            parameters: list[int], calls: list[Call], results: list[int]
        ) -> Callable[[list[int]], list[int]]:
            def add(given: list[int]) -> list[int]:
                handles.update(zip(parameters, given, strict=True))
                repeat(calls)
                return [handles[each] for each in results]

            return add

        def repeat(calls: list[Call]) -> None:
            for method, operands, options, results in calls:
                bodies = {name: body(*options[name]) for name in BODY_OPTIONS if name in options}
                given = [handles[each] for each in operands]
                made = call_core(builder, method, given, options | bodies)
                handles.update(zip(results, made, strict=True))

        repeat(self.kept_calls())
        return builder
