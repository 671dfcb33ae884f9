"""What the sdist and the wheel hold."""

import email
import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from commands import ROOT, exported_symbols, run

PACKAGE_SUFFIXES = {".py", ".pyi", ".typed", ".css", ".npz", ".onnx", ".txt"}
BUILD_SUFFIXES = {".cpp", ".h", ".hpp", ".inc", ".cmake", ".in", ".map"}


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def extension(unpacked):
    (path,) = unpacked.glob("lowbit/_core.*.so")
    return path


def test_the_sdist_has_only_sources(sdist):
    with tarfile.open(sdist) as archive:
        paths = [Path(*Path(name).parts[1:]) for name in archive.getnames()]
    loose = {path.name for path in paths if len(path.parts) == 1}
    assert loose == {"CMakeLists.txt", "PKG-INFO", "README.md", "pyproject.toml"}
    nested = [path for path in paths if len(path.parts) > 1]
    assert {path.parts[0] for path in nested} == {"cmake", "include", "python", "src"}
    assert [path for path in nested if path.suffix not in PACKAGE_SUFFIXES | BUILD_SUFFIXES] == []


def test_the_wheel_has_the_package_and_no_more(unpacked, extension):
    folders = sorted(path.name for path in unpacked.iterdir())
    assert re.fullmatch(r"lowbit lowbit-[\d.]+\.dist-info", " ".join(folders))

    checkout = files_in(ROOT / "python/lowbit")
    sources = {str(path) for path in checkout if path.suffix not in (".pyc", ".so")}
    assert {"_core.pyi", "py.typed", "demo_data/LICENSE.txt"} <= sources
    licences = {"third_party/nanobind/LICENSE", "third_party/robin_map/robin_map.h"}
    assert set(map(str, files_in(unpacked / "lowbit"))) == {*sources, *licences, extension.name}
    assert all("Copyright" in (unpacked / "lowbit" / name).read_text() for name in licences)


def test_the_metadata(unpacked, installed_wheel):
    metadata = email.message_from_string(next(unpacked.glob("*/METADATA")).read_text())
    assert metadata["Description-Content-Type"] == "text/markdown"
    assert metadata.get_payload().strip() == (ROOT / "README.md").read_text().strip()
    assert run(installed_wheel / "bin/lowbit", "--version").split()[-1] == metadata["Version"]


def test_no_file_names_the_machine_that_built_it(unpacked, wheel):
    # ccache makes the compiler's paths relative.
    folders = [f"{ROOT}/", f"{wheel.parent}/", f"{Path.home()}/.", "../../"]
    for path in files_in(unpacked):
        content = (unpacked / path).read_bytes()
        assert [folder for folder in folders if folder.encode() in content] == [], path


def test_the_extension_is_stripped(extension):
    sections = run("readelf", "--wide", "--sections", extension)
    assert ".text" in sections
    assert not re.search(r"\.symtab|\.debug", sections)


def test_the_extension_exports_only_its_entry_point(extension):
    assert exported_symbols(extension) == {"PyInit__core"}


def test_the_extension_needs_only_the_systems_libraries(extension):
    dynamic = run("readelf", "--dynamic", extension)
    assert "PATH" not in dynamic
    needed = set(re.findall(r"\[lib([\w+]+)\.so", dynamic))
    assert {"c"} <= needed <= {"c", "dl", "gcc_s", "m", "pthread", "stdc++"}
