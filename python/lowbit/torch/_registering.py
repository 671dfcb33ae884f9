"""Making the name "lowbit" known to torch.compile, also where no package is installed."""

import sys
from importlib.metadata import EntryPoint, entry_points

_ENTRY = EntryPoint("lowbit", "lowbit.torch:backend", "torch_dynamo_backends")


def register_backend() -> None:
    """Adds the entry point, and not the function: Dynamo may be loading the former right now, and
    would then refuse the name as a duplicate."""
    if "torch._dynamo" not in sys.modules and entry_points(group=_ENTRY.group, name=_ENTRY.name):
        return  # Dynamo will find it, and takes a second to import.
    from torch._dynamo.backends import registry

    registry._BACKENDS.setdefault(_ENTRY.name, _ENTRY)
