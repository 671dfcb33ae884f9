"""Sessions for measuring one model against another."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike, NDArray

from ._options import RunOptions
from ._session import InferenceSession


class RepeatableSession(InferenceSession):
    """Every run draws the same random numbers, so that a model's own noise counts as no error."""

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
        *,
        out: Mapping[str, ArrayLike] | None = None,
    ) -> list[NDArray[Any]]:
        if run_options is None:
            run_options = RunOptions()
            run_options.seed = 0
        return super().run(output_names, input_feed, run_options, out=out)
