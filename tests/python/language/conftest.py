from functools import cache

import pytest
from tiny_language_models import CONFIGS, write_gguf

import lowbit


@pytest.fixture(autouse=True)
def conversions(tmp_path, monkeypatch):
    """The folder of converted models, which is not the user's."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/lowbit"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the GGUF file of one of `CONFIGS`."""

    @cache
    def path_of(name="llama", weight_type="Q8_0"):
        return write_gguf(tmp_path_factory.mktemp("tiny") / name, CONFIGS[name], weight_type)

    return path_of


@pytest.fixture
def model(tiny):
    return lowbit.LanguageModel(tiny(), threads=1)
