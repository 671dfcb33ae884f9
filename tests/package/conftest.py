import sys

import pytest
from commands import ROOT, run
from installing import install, new_environment, pip


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    build = f"from scikit_build_core.build import build_sdist; build_sdist({str(folder)!r})"
    run(sys.executable, "-c", build, cwd=ROOT)
    (archive,) = folder.iterdir()
    return archive


@pytest.fixture(scope="session")
def empty_environment(tmp_path_factory):
    return new_environment(tmp_path_factory.mktemp("wheel") / "environment")


@pytest.fixture(scope="session")
def wheel(sdist, empty_environment):
    """Built from the sdist, with only the build requirements that it declares."""
    pip(empty_environment, "wheel", "--no-deps", sdist)
    (archive,) = empty_environment.parent.glob("*.whl")
    return archive


@pytest.fixture(scope="session")
def installed_wheel(wheel, empty_environment):
    install(empty_environment, wheel)
    return empty_environment
