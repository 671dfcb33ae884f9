"""`replace_onnxruntime` changes its process for good, so each test starts one."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import lowbit

PACKAGE = """
import importlib.metadata, importlib.util
import onnxruntime as ort
from onnxruntime import InferenceSession as Session, SessionOptions
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

class Subclass(ort.InferenceSession):
    def __init__(self, path):
        super().__init__(path, SessionOptions(), providers=ort.get_available_providers())

def check(path):
    import lowbit, onnxruntime.capi._pybind_state as state
    assert importlib.util.find_spec("onnxruntime").name == "onnxruntime"
    assert importlib.metadata.version("onnxruntime") == ort.__version__ != lowbit.__version__
    assert importlib.metadata.packages_distributions()["onnxruntime"] == ["onnxruntime"]
    assert not list(importlib.metadata.distributions(name="onnxruntime-gpu"))
    for session in ort.InferenceSession(path), Session(path, SessionOptions()), Subclass(path):
        assert isinstance(session, lowbit.InferenceSession)
        assert session.run(None, {"x": [[-1, 2, -3, 4]]})[0].tolist() == [[0, 2, 0, 4]]
    for kind, mistake in [
        (InvalidArgument, lambda: session.run(None, {"x": [1]})),
        (ort.capi.onnxruntime_pybind11_state.InvalidProtobuf, lambda: Session(b"no model")),
        (state.NoSuchFile, lambda: Session(path + ".absent")),
    ]:
        try:
            mistake()
        except state.EPFail:
            raise
        except kind:
            print("caught")
"""


@pytest.fixture
def python(tmp_path, relu):
    """Runs code that can import the package above, with `path` naming a model."""
    (tmp_path / "package.py").write_text(PACKAGE)

    def run(code, *flags):
        code = f"path = {str(relu)!r}\n{textwrap.dedent(code)}"
        command = [sys.executable, *flags, "-c", code]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("first", ["pass", "import package"])
def test_a_package_runs_on_lowbit(python, first):
    code = f"""
        {first}
        import lowbit
        lowbit.replace_onnxruntime()
        lowbit.replace_onnxruntime()
        import package
        package.check(path)
    """
    assert python(code) == "caught\n" * 3


def test_onnxruntime_need_not_be_installed(python, tmp_path):
    folder = Path(np.__file__).parent
    for each in folder.parent.glob("numpy*"):
        (tmp_path / each.name).symlink_to(each)
    code = """
        import importlib.util, lowbit, numpy
        assert importlib.util.find_spec("onnxruntime") is None
        lowbit.replace_onnxruntime()
        import package
        package.check(path)
        from onnxruntime import *
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        assert OrtValue is lowbit.OrtValue
        assert TypeHelper.ort_type_to_numpy_type("tensor(float)") is numpy.float32
        assert importlib.util.find_spec("onnxruntime.quantization") is None
    """
    assert python(code, "-S") == "caught\n" * 3


def test_its_tools_keep_their_engine(python, write_model, tmp_path):
    source = write_model("""product (float[1, 2] x) => (float[1, 2] y)
        <float[2, 2] w = {1, 2, 3, 4}> { z = Identity(x)  y = MatMul(z, w) }""")
    code = f"""
        import lowbit, numpy
        from pathlib import Path
        lowbit.replace_onnxruntime()
        from onnxruntime import quantization
        from lowbit import _onnxruntime

        class Samples(quantization.CalibrationDataReader):
            left = [{{"x": numpy.float32([[0, 1]])}}]
            def get_next(self):
                return self.left.pop() if self.left else None

        quantization.quant_utils.optimize_model(Path({str(source)!r}), Path("fast.onnx"))
        quantization.quantize_static("fast.onnx", "int8.onnx", Samples())
        print(type(_onnxruntime.session(path, 1)).__module__)
    """
    assert python(code, "-W", "error::UserWarning").startswith("onnxruntime.")
    (y,) = lowbit.InferenceSession(tmp_path / "int8.onnx").run(None, {"x": [[0, 1]]})
    np.testing.assert_allclose(y, [[3, 4]], atol=0.05)


def test_sessions_that_exist_go_on_working(python):
    code = """
        import warnings, lowbit, package
        sessions = package.Session(path), package.Subclass(path)
        with warnings.catch_warnings(record=True) as caught:
            lowbit.replace_onnxruntime()
        print(*[each.run(None, {"x": [[-1, 2, -3, 4]]})[0].sum() for each in sessions])
        print(caught[0].message)
    """
    assert python(code).startswith("6.0 6.0\nSubclass stays on ONNX Runtime")
