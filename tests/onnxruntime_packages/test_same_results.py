"""Packages that import onnxruntime give its results on lowbit. `make check-packages` runs this."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import spectrogram
from uses import USES

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "python"), "ORT_DISABLE_TELEMETRY": "1"}
NAMES = [use.__name__ for use in USES]
RUNTIMES = ["lowbit", "lowbit-alone"]


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True, check=True)


@pytest.fixture(scope="session")
def result(tmp_path_factory, request):
    """Each runtime has one process for all the chosen packages, which are slow to import."""
    tests = (item.callspec for item in request.session.items if hasattr(item, "callspec"))
    chosen = {test.params["name"] for test in tests}

    @functools.cache
    def folder_of(runtime):
        folder = tmp_path_factory.mktemp(runtime)
        python(Path(__file__).with_name("uses.py"), runtime, folder, *chosen)
        return folder

    def read(runtime, name):
        if (failure := folder_of(runtime) / f"{name}.txt").exists():
            pytest.fail(failure.read_text(), pytrace=False)
        with np.load(folder_of(runtime) / f"{name}.npz") as file:
            assert (file["lowbit_runs"] > 0) == (runtime != "onnxruntime")
            return file["result"]

    return read


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", [name for name in NAMES if "kokoro" not in name])
def test_the_result_is_onnxruntimes(result, name, runtime):
    expected = result("onnxruntime", name)
    tolerance = 1e-3 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(result(runtime, name), expected, rtol=0, atol=tolerance, strict=True)


def loudness(audio):
    """Decibels in 32 bands of each 20 ms, down to 50 below the loudest."""
    power = spectrogram(audio, nperseg=512, noverlap=32, window="hann")[2][:256]
    bands = power.reshape(32, 8, -1).sum(axis=1)
    return 10 * np.log10(np.maximum(bands, bands.max() / 1e5))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", [name for name in NAMES if "kokoro" in name])
def test_speech_with_random_phases_sounds_the_same(result, name, runtime):
    expected, actual = result("onnxruntime", name), result(runtime, name)
    assert actual.shape == expected.shape
    assert np.abs(loudness(actual) - loudness(expected)).mean() < 1


def test_whisper_hears_what_piper_says(tmp_path):
    sentence = "The quick brown fox jumps over the lazy dog."
    example = ROOT / "examples/speak_and_transcribe.py"
    heard = python(example, sentence, "--output", tmp_path / "speech.wav").stdout
    assert heard.strip().lower() == sentence.lower()
