"""Branches and loops. A body is a function that is called once, to add its operators."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from .._recipe import Call
from .calls import Calls
from .value import Input, Value

Body: TypeAlias = Callable[..., Input | Sequence[Input]]
"""It returns one result, or a list or tuple of them."""


class ControlFlow(Calls):
    def if_else(self, condition: Input, then_branch: Body, else_branch: Body) -> list[Value]:
        """The results of one branch. Each takes no arguments, and may read any earlier value."""
        branches = {"then_branch": then_branch, "else_branch": else_branch}
        return self._with_bodies("if_else", [condition], branches)

    def loop(
        self,
        body: Body,
        state: Iterable[Input] = (),
        *,
        count: Input | None = None,
        condition: Input | None = None,
    ) -> list[Value]:
        """Runs `body(iteration, *state)` at most `count` times, and while `condition` holds.

        The body returns the next condition if there is one, the next state, and any values to
        stack. The results are the last state and the stacks.
        """
        return self._with_bodies("loop", [count, condition, *state], {"body": body})

    def scan(self, body: Body, state: Iterable[Input], scanned: Iterable[Input]) -> list[Value]:
        """Runs `body(*state, *slices)` along the first axis of `scanned`; otherwise as `loop`."""
        state = list(state)
        return self._with_bodies("scan", [*state, *scanned], {"body": body}, carried=len(state))

    def map_sequences(self, body: Body, sequences: Iterable[Input]) -> list[Value]:
        """Runs `body(*items)` over ONNX's sequences. Each of its results makes a sequence."""
        return self._with_bodies("map_sequences", sequences, {"body": body})

    def _with_bodies(
        self, method: str, operands: Iterable[Input | None], bodies: dict[str, Body], **options: Any
    ) -> list[Value]:
        kept: dict[str, Any] = {}

        def adding(name: str) -> Callable[[list[int]], list[int]]:
            def add(parameters: list[int]) -> list[int]:
                calls: list[Call] = []
                outer, self._calls = self._calls, None if self._calls is None else calls
                try:
                    returned: Any = bodies[name](*self._values(parameters))
                    is_list = isinstance(returned, list | tuple)
                    results = self._handles(returned if is_list else [returned])
                finally:
                    self._calls = outer
                kept[name] = parameters, calls, results
                return results

            return add

        return self._call(method, operands, kept, **options, **{n: adding(n) for n in bodies})
