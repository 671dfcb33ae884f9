"""Checks that builds of lowbit_digest give the same bytes as the Python extension.

By default each model runs at 1, 2, 3 and 8 threads, under flush-to-zero, and a row at a time:

    compare_digests.py --native build/dev/tests/lowbit_digest \\
        "neon=qemu-aarch64 -cpu cortex-a53 build/arm/tests/lowbit_digest"
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import digest_language
import digest_models
import numpy as np

import lowbit

REAL_MODELS = [
    "mobilenetv2.f32",
    "mobilenetv2.qdq-u8",
    "minilm.f32",
    "minilm.dynamic",
]
# Emulators take a minute for each billion products of floats.
REAL_TOKENS = 24


def digest(array):
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), array.dtype.type(np.nan), array)
    return f"{zlib.crc32(array.tobytes()):08x}"


@dataclass
class Case:
    name: str
    runs: list[str]
    arguments: list[str]
    expected: dict[str, str]

    @classmethod
    def prepare(cls, model, feeds, runs, folder):
        session = lowbit.InferenceSession(model, threads=1)
        arguments = [str(model)]
        for index, info in enumerate(session.get_inputs()):
            file = folder / f"{model.stem}.{index}.raw"
            feeds[info.name].tofile(file)
            arguments += [",".join(map(str, feeds[info.name].shape)), str(file)]
        names = [info.name for info in session.get_outputs()]
        expected = dict(zip(names, map(digest, session.run(None, feeds)), strict=True))
        # DynamicQuantizeLinear takes its range from the whole batch, and each run has new noise.
        if model.stem.endswith("dynamic") or model.stem.startswith("noise"):
            runs = [run for run in runs if not run.endswith("r")]
        return cls(model.stem, runs, arguments, expected)

    def faults(self, backend, command):
        process = subprocess.run(
            [*command, ",".join(self.runs), *self.arguments], capture_output=True, text=True
        )
        if process.returncode != 0:
            yield f"{self.name} ends with status {process.returncode}: {process.stderr.strip()}"
            return
        for run, line in zip(self.runs, process.stdout.splitlines(), strict=True):
            used, *digests = line.split()
            pairs = zip(self.expected.items(), digests, strict=True)
            if used != backend:
                yield f"{self.name} ran on {used}"
            elif outputs := [name for (name, wanted), actual in pairs if actual != wanted]:
                yield f"{self.name}, run {run}: other bytes in {', '.join(outputs)}"


def small_cases(runs, folder):
    for name, (model, feeds) in digest_models.build_all().items():
        path = folder / f"{name}.onnx"
        path.write_bytes(model.SerializeToString())
        yield Case.prepare(path, feeds, runs, folder)
    for path in digest_language.write_all(folder):
        expected = {name: digest(array) for name, array in digest_language.results(path).items()}
        yield Case(path.stem, runs, [str(path)], expected)


def two_rows(feed):
    """An image or the start of a text, and its mirror image."""
    row = feed[:1, :REAL_TOKENS] if feed.ndim == 2 else feed[:1]
    return np.concatenate([row, row[..., ::-1]])


def real_cases(suite, runs, folder):
    for name in REAL_MODELS:
        with np.load(suite / f"{name.split('.')[0]}.inputs.npz") as inputs:
            feeds = {key: two_rows(feed) for key, feed in inputs.items()}
        yield Case.prepare(suite / f"{name}.onnx", feeds, runs, folder)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runners", nargs="*", metavar="BACKEND=COMMAND")
    parser.add_argument("--native", metavar="PROGRAM", help="run on each back end of this CPU")
    parser.add_argument("--suite", type=Path, help="take real models from this benchmark suite")
    parser.add_argument("--runs", default="1,2,3,8,3f,1r", help="as lowbit_digest takes them")
    args = parser.parse_args()
    runners = [(runner.partition("=")[0], runner.partition("=")[2]) for runner in args.runners]
    if args.native:
        available = lowbit.cpu_info().available
        runners += [(isa, f"env LOWBIT_ISA={isa} {args.native}") for isa in available]
    if not runners:
        parser.error("there is nothing to run")

    failed = False
    with tempfile.TemporaryDirectory() as name:
        runs, folder = args.runs.split(","), Path(name)
        cases = list(
            real_cases(args.suite, runs, folder) if args.suite else small_cases(runs, folder)
        )
        for backend, command in runners:
            faults = [f for case in cases for f in case.faults(backend, shlex.split(command))]
            verdicts = faults or [f"{len(cases)} models give the same bytes"]
            print("\n".join(f"{backend}: {verdict}" for verdict in verdicts), flush=True)
            failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
