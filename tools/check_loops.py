"""Judges the hot inner loops of each back end without running them.

Fails if a loop moves a vector to or from the stack. For the largest loop of each kernel, it prints
what llvm-mca's model of a typical CPU makes of it. That is an estimate for data in the first-level
cache, good for comparing two versions of a loop; it is not a measurement.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import compile_commands

# The triple and the CPU that stand for each back end.
MODELS = {
    "avx2": ("x86_64", "znver3"),
    "avxvnni": ("x86_64", "alderlake"),
    "avx512": ("x86_64", "skylake-avx512"),
    "avx512vnni": ("x86_64", "icelake-server"),
    "neon": ("aarch64", "cortex-a72"),
    "neondot": ("aarch64", "neoverse-n1"),
    "neoni8mm": ("aarch64", "neoverse-v2"),
}
# Each kernel's source, and a pattern for the names of its functions.
KERNELS = {
    "GEMM f32": ("gemm.cpp", r"accumulate<.*Float"),
    "GEMM f16, bf16": ("gemm.cpp", r"accumulate<.*Widening"),
    "GEMM int8": ("gemm.cpp", r"accumulate<.*Integer"),
    "GEMM int8, quick": ("gemm.cpp", r"accumulate<.*Quick"),
    "GEMM int8, 16-bit sums": ("gemm.cpp", r"accumulate<.*ShortSums"),
    "GEMM int16": ("gemm.cpp", r"accumulate<.*ShortDot"),
    "grouped f32": ("float_grouped.cpp", r"accumulate<"),
    "grouped int8": ("grouped.cpp", r"accumulate<"),
    "depthwise f32": ("depthwise.cpp", r"sum_sliding<float"),
    "depthwise int8": ("interleaved_depthwise.cpp", r"sum_three<"),
    "depthwise int8, any": ("interleaved_depthwise.cpp", r"sum_any"),
    "4-bit blocks": ("block_product.cpp", r"multiply_tile<4"),
    "8-bit blocks": ("block_product.cpp", r"multiply_tile<8"),
}
ONLY_ON = dict.fromkeys(["GEMM int8, quick", "GEMM int8, 16-bit sums"], ("avx2", "avx512"))
# The products that an instruction adds for each 16 bytes of its result.
PRODUCTS = {
    r"vfmadd\d+ps|fmla": 4,
    r"vpmaddwd|vpdpwssd|smull2?(?=\s+v\d+\.8h)": 8,
    r"smull2?(?=\s+v\d+\.4s)": 4,
    r"vpdpbusd|vpmaddubsw|(s|us|su)dot": 16,
    r"usmmla": 32,
}
BRANCH = re.compile(r"(j\w+|b|b\.\w+|[ct]bn?z)\s.*?0x([0-9a-f]+)( <.*)?$")
VECTOR = re.compile(r"%[xyz]mm|\b[qdv]\d+\b")


@dataclass(frozen=True)
class Loop:
    function: str
    body: list[str]
    spills: list[str]

    @property
    def products(self) -> int:
        # After vpmaddubsw, vpmaddwd only widens.
        widens = any(line.startswith("vpmaddubsw") for line in self.body)
        return sum(
            count * (4 if "%zmm" in line else 2 if "%ymm" in line else 1)
            for line in self.body
            for pattern, count in PRODUCTS.items()
            if re.match(rf"(\{{vex\}}\s+)?({pattern})\s", line)
            and not (widens and line.startswith("vpmaddwd"))
        )


def functions(objdump: str, object_file: Path) -> Iterator[tuple[str, dict[int, str]]]:
    """Each function's name, and its instructions by address."""
    command = [objdump, "--disassemble", "--demangle", "--no-show-raw-insn", str(object_file)]
    listing = subprocess.check_output(command, text=True)
    for name, code in re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE):
        lines = re.findall(r"^ *([0-9a-f]+):\s+(.*?)(?:\s+(?:# |//).*)?$", code, re.MULTILINE)
        yield name, {int(address, 16): text for address, text in lines}


def inner_loops(function: str, code: dict[int, str]) -> Iterator[Loop]:
    """The stretches that end in a branch to their start, and hold no other branch."""
    has_frame = any(re.match(r"movq\s+%rsp, %rbp", line) for line in code.values())
    stack = re.compile(r"\(%rsp|\[sp|\[x29" + (r"|\(%rbp" if has_frame else ""))
    for end, line in code.items():
        if branch := BRANCH.match(line):
            body = [text for address, text in code.items() if int(branch[2], 16) <= address < end]
            if not any(BRANCH.match(text) or text.startswith("ret") for text in body):
                spills = [text for text in body if stack.search(text) and VECTOR.search(text)]
                yield Loop(function, body, spills)


def cycles(mca: str, backend: str, loop: Loop) -> float:
    triple, cpu = MODELS[backend]
    command = [mca, f"-mtriple={triple}", f"-mcpu={cpu}", "-iterations=100", "-all-views=false"]
    report = subprocess.check_output(
        [*command, "-summary-view"], input="\n".join(loop.body), text=True
    )
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / 100


def judge(kernel: str, backend: str, object_file: Path, llvm: str) -> bool:
    loops = [
        loop
        for name, code in functions(f"llvm-objdump{llvm}", object_file)
        if re.search(KERNELS[kernel][1], name)
        for loop in inner_loops(name, code)
        if loop.products
    ]
    if not loops:
        print(f"{backend:11}{kernel:21}has no loop of vector products")
        return False
    largest = max(loops, key=lambda loop: loop.products)
    rate = largest.products / cycles(f"llvm-mca{llvm}", backend, largest)
    print(
        f"{backend:11}{kernel:21}{len(largest.body):4} instructions, "
        f"{rate:5.1f} products a cycle on a model of {MODELS[backend][1]}"
    )
    for loop in loops:
        if loop.spills:
            print(f"  {len(loop.spills)} spills, such as `{loop.spills[0]}`, in {loop.function}")
    return not any(loop.spills for loop in loops)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--llvm-suffix", default="-22", help="of llvm-objdump and llvm-mca")
    args = parser.parse_args()
    verdicts = [
        judge(kernel, unit.backend, unit.output, args.llvm_suffix)
        for unit in compile_commands.read(args.build)
        for kernel, (source, _) in KERNELS.items()
        if unit.backend in MODELS
        and unit.backend in ONLY_ON.get(kernel, MODELS)
        and unit.source.name == source
    ]
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
