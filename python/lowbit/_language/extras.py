"""The packages of the extra `lowbit[chat]`, which are imported only when they are used."""

import importlib.util

from .._errors import Error


def require(purpose: str, *modules: str) -> None:
    """Raises `Error`, with the command that mends it, unless all `modules` are installed."""
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise Error(f"{purpose} needs {' and '.join(missing)}; run: pip install 'lowbit[chat]'")
