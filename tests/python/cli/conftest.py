import json

import pytest

from lowbit._cli import main


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def succeeds(capsys):
    """Runs the command line, and returns its output as lines of words."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        assert "\x1b" not in out
        return [line.split() for line in out.splitlines()]

    return run


@pytest.fixture
def reports(capsys):
    """Runs the command line with --json, and parses its output as strictly as JSON is defined."""

    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return json.loads(out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def fails(capsys):
    """Runs the command line, and returns its one line of complaint."""

    def run(*arguments, status=1):
        try:
            actual = main(list(map(str, arguments)))
        except SystemExit as stop:
            actual = stop.code
        _, err = capsys.readouterr()
        assert actual == status
        assert err.startswith("lowbit: error: ")
        assert err.count("\n") == 1
        return err

    return run
