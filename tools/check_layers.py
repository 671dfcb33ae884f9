"""Checks that each folder of src/ includes only what docs/architecture.md allows it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = (
    "base",
    "tensor",
    "cache",
    "simd",
    "kernels",
    "ops",
    "calibration",
    "graph",
    "nodes",
    "passes",
    "runtime",
    "language",
    "builder",
    "import",
    "api",
)
# What a layer may not include although it lies beneath, by the start of the header's path.
UNKNOWN_TO = {
    "graph": r"ops/\w+/|kernels/|simd/|calibration/",
    "nodes": r"simd/|calibration/",
    "passes": r"kernels/|simd/|calibration/",
    "runtime": r"nodes/|passes/|kernels/|simd/|calibration/",
    "language": r"nodes/|passes/|simd/|calibration/",
    "builder": r"language/|runtime/|passes/|kernels/|simd/|calibration/",
    "import": r"language/|runtime/|passes/|kernels/|simd/|calibration/",
}
FAMILIES = {
    "attention",
    "conv",
    "copy",
    "elementwise",
    "embedding",
    "fallback",
    "image",
    "matmul",
    "quantize",
    "random",
    "recurrent",
    "reduce",
    "sequence",
    "signal",
}
# The layer of each public header. Those that are not listed declare operators.
PUBLIC_HEADERS = {
    "cpu.h": "base",
    "dtype.h": "base",
    "error.h": "base",
    "executor.h": "base",
    "export.h": "base",
    "model_metadata.h": "base",
    "weight_cache.h": "base",
    "quant_params.h": "tensor",
    "tensor.h": "tensor",
    "value_info.h": "tensor",
    "session.h": "runtime",
    "sampling.h": "language",
    "language_model.h": "language",
    "graph_builder.h": "builder",
    "graph_options.h": "builder",
    "onnx_options.h": "builder",
    "lowbit.hpp": "api",
    "lowbit.h": "api",
    "lowbit_builder.h": "api",
}
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<(lowbit/[^>]+)>)')


def includes(folder: Path) -> Iterator[tuple[Path, int, str]]:
    """The file, line number and header of each #include of the project's own."""
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
                if match := INCLUDE.match(line):
                    yield path, number, match[1] or match[2]


def layer_of(header: str) -> str:
    folder, _, rest = header.partition("/")
    return PUBLIC_HEADERS.get(rest, "ops") if folder == "lowbit" else folder


def fault_in(file: Path, header: str) -> str | None:
    """`file` is relative to src/."""
    layer, *folders = file.parent.parts or ("",)
    if layer in ("ops", "nodes") and folders and folders[0] not in FAMILIES:
        return f"src/{layer}/{folders[0]} is not a family of operators"
    if layer not in LAYERS:
        return f"src/{layer} is not a layer"
    if layer_of(header) not in LAYERS or ".." in header:
        return f'"{header}" must be spelled from src/ or include/'
    if LAYERS.index(layer_of(header)) > LAYERS.index(layer):
        return f'{layer} may not include "{header}", which belongs to {layer_of(header)}'
    if layer in UNKNOWN_TO and re.match(UNKNOWN_TO[layer], header):
        return f'{layer} must know nothing of "{header}"'
    if (other := re.match(r"import/(\w+)/", header)) and folders[:1] != [other[1]]:
        return f'only the importer of {other[1]} may include "{header}"'
    return None


def faults(root: Path) -> Iterator[str]:
    for path, number, header in includes(root / "include"):
        if not header.startswith("lowbit/"):
            yield f'{path}:{number}: a public header may not include "{header}"'
    for path, number, header in includes(root / "src"):
        if fault := fault_in(path.relative_to(root / "src"), header):
            yield f"{path}:{number}: {fault}"


if __name__ == "__main__":
    found = list(faults(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]))
    print("\n".join(found) or "The layers are in order.")
    sys.exit(bool(found))
