"""Python runs this at start-up in `make check-asan-python`, which puts it beside the package.

An editable install has a finder that would take the checkout's package whatever PYTHONPATH says.
"""

import sys
from importlib.machinery import PathFinder

sys.meta_path.insert(0, PathFinder)
