import os
from pathlib import Path

# Tests send nothing anywhere.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import lowbit

# Subprocesses import the same package as the tests.
os.environ["PYTHONPATH"] = str(Path(lowbit.__file__).parents[1])
