"""Installs the static and shared packages outside the checkout, and uses them as a user would.

Usage: check_package.py BUILD_FOLDER
"""

import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx.reference
from commands import ROOT, exported_symbols, require, run, visible_symbols

MODEL = ROOT / "python/lowbit/demo_data/fashion.f32.onnx"
PROGRAMS = {"C": "run_model.c", "CXX": "run_model.cpp"}
COMPILERS = {"C": ["cc", "-std=c99"], "CXX": ["c++", "-std=c++20"]}
MOST_BYTES = 6_000_000


def expected_scores() -> np.ndarray:
    """What ONNX's reference makes of the examples' drawing."""
    image = np.zeros((1, 1, 28, 28), np.float32)
    image[..., 9:19] = 0.75
    image[..., 8:, 13:15] = 0
    return onnx.reference.ReferenceEvaluator(str(MODEL)).run(None, {"image": image})[0][0]


def install(build: Path, kind: str, prefix: Path) -> Path:
    """Installs elsewhere and moves the result to `prefix`. Returns the folder of the library."""
    first = prefix.with_name("before-the-move")
    run("cmake", "--install", build, "--component", kind, "--prefix", first, "--strip")
    first.rename(prefix)
    for file in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
        for path in (ROOT, build, first):
            require(f"{path}/" not in file.read_text(), f"{file} mentions {path}")
    return next(prefix.rglob("pkgconfig")).parent


def configure(user: Path, name: str, **options: object) -> Path:
    definitions = (f"-D{option}={value}" for option, value in options.items())
    run("cmake", "-S", user, "-B", user / name, "-GNinja", *definitions)
    return user / name


def build_with_cmake(user: Path, language: str, kind: str, prefix: Path) -> Path:
    options = {"LANGUAGES": language, "PROGRAM": PROGRAMS[language], "KIND": kind}
    folder = configure(user, f"cmake-{language}-{kind}", CMAKE_PREFIX_PATH=prefix, **options)
    run("cmake", "--build", folder)
    return folder / "program"


def build_with_pkg_config(user: Path, language: str, kind: str, libraries: Path) -> Path:
    flags = run(
        "pkg-config", "--cflags", "--libs", "lowbit", PKG_CONFIG_PATH=libraries / "pkgconfig"
    )
    program = user / f"pkg-config-{language}-{kind}"
    source = user / PROGRAMS[language]
    run(*COMPILERS[language], source, *shlex.split(flags), f"-Wl,-rpath,{libraries}", "-o", program)
    return program


def check_program(program: Path, kind: str, expected: np.ndarray) -> None:
    needs_library = re.search(r"\[liblowbit\.so\.\d+\]", run("readelf", "--dynamic", program))
    require(bool(needs_library) == (kind == "shared"), f"{program} lacks the {kind} library")
    scores = [float(line.split()[-1]) for line in run(program, MODEL).splitlines()]
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-4)  # Four decimals are printed.
    message = run(program, program.with_name("missing.onnx"), status=1)
    require("missing.onnx" in message, f"{program} does not report a missing model")


def check_subdirectory(user: Path, kind: str) -> None:
    """Compiles only the user's source, since the library would take minutes."""
    options = {"LANGUAGES": "C;CXX", "PROGRAM": PROGRAMS["C"], "KIND": kind}
    folder = configure(
        user, "subdirectory", SUBDIRECTORY=ROOT, BUILD_SHARED_LIBS=kind == "shared", **options
    )
    run("cmake", "--build", folder, "--target", f"CMakeFiles/program.dir/{PROGRAMS['C']}.o")
    run("cmake", "--install", folder, "--prefix", folder / "prefix")
    require(not (folder / "prefix").exists(), "lowbit installs itself with its parent project")


def check_exports(shared: Path, archive: Path) -> None:
    headers = "".join(path.read_text() for path in (ROOT / "include/lowbit").iterdir())
    functions = set(re.findall(r"^LOWBIT_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    classes = "|".join(re.findall(r"class LOWBIT_API (\w+)", headers))
    public = re.compile(
        rf"(lowbit::)?({'|'.join(functions)})(\(.*)?"
        rf"|lowbit::({classes})::(~?\w+|operator\W+)(\[abi:\w+\])?\(.*"
        rf"|(vtable|typeinfo|typeinfo name) for lowbit::({classes})"
    )
    exported = exported_symbols(shared)
    private = sorted(name for name in exported if not public.fullmatch(name))
    require(not private, f"the shared library exports {private}")

    needed = visible_symbols(archive, "--syms", ("GLOBAL",))
    needed |= {name for name in functions if name.startswith("lowbit_")}
    needed.add("typeinfo for lowbit::Error")
    require(needed <= exported, f"the shared library lacks {sorted(needed - exported)}")
    print(f"The shared library exports the {len(exported)} symbols of the public API.")


def main(build: Path, scratch: Path) -> None:
    user = scratch / "user"
    user.mkdir()
    shutil.copy(Path(__file__).with_name("CMakeLists.txt"), user)
    for name in PROGRAMS.values():
        shutil.copy(ROOT / "examples" / name, user)

    expected = expected_scores()
    libraries = {kind: install(build, kind, scratch / kind) for kind in ("static", "shared")}
    for kind, folder in libraries.items():
        for language in PROGRAMS:
            check_program(build_with_cmake(user, language, kind, scratch / kind), kind, expected)
            check_program(build_with_pkg_config(user, language, kind, folder), kind, expected)
        check_subdirectory(user, kind)
        print(f"C and C++ programs run a model with the {kind} library, by CMake and pkg-config.")

    shared = libraries["shared"] / "liblowbit.so"
    check_exports(shared, libraries["static"] / "liblowbit.a")
    size = shared.stat().st_size
    require(size <= MOST_BYTES, f"the stripped library has {size:,} bytes, over {MOST_BYTES:,}")
    print(f"Stripped, it has {size:,} bytes of the {MOST_BYTES:,} allowed.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="lowbit-package-") as temporary:
        main(Path(sys.argv[1]).resolve(), Path(temporary))
