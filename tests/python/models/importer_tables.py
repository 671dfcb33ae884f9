"""The operators in the tables of src/import/onnx/operators, as pairs of domain and name."""

import re
from pathlib import Path

SOURCES = sorted((Path(__file__).parents[3] / "src/import/onnx/operators").glob("*.cpp"))
REGISTRY = [
    ("com.microsoft" if domain == "kMicrosoft" else "", name)
    for source in SOURCES
    for domain, name in re.findall(r'\{(""|kMicrosoft), "(\w+)",', source.read_text())
]
