"""`lowbit demo` after each way to install, outside the checkout."""

import pytest
from commands import ROOT
from installing import check_demo, install, new_environment


def test_from_the_wheel(installed_wheel):
    check_demo(installed_wheel)


@pytest.mark.from_source
def test_from_the_sdist(sdist, tmp_path):
    environment = new_environment(tmp_path / "environment")
    install(environment, sdist)
    check_demo(environment)


@pytest.mark.from_source
def test_from_the_last_commit(tmp_path):
    environment = new_environment(tmp_path / "environment")
    install(environment, f"git+{ROOT.as_uri()}")
    check_demo(environment)
