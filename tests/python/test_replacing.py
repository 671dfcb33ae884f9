"""What writing a file keeps, and what it leaves behind."""

import os
import shutil
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest

import lowbit
from lowbit._onnx import saving
from lowbit._replacing import replacing


def write(path, text="new"):
    with replacing(path) as partial:
        partial.write_text(text)
        assert partial.parent.stat().st_mode & 0o077 == 0


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o666, 0o755])
def test_permissions_owner_and_links_stay(tmp_path, permissions):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(permissions)
    owner = (12345, 23456) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(real, *owner)
    link.symlink_to("real")
    write(link)
    assert (link.is_symlink(), real.read_text(), mode(real)) == (True, "new", permissions)
    assert (real.stat().st_uid, real.stat().st_gid) == owner
    assert sorted(tmp_path.iterdir()) == [link, real]


def test_a_new_file_is_like_any_other(tmp_path):
    write(tmp_path / "new")
    (tmp_path / "plain").write_text("")
    assert mode(tmp_path / "new") == mode(tmp_path / "plain")


def test_an_access_list_stays(tmp_path):
    """The group's bits are then a mask, and without the list they would let the group in."""
    owner, user, group, mask, others = 1, 2, 4, 16, 32
    entries = [(owner, 6, -1), (user, 4, 12345), (group, 0, -1), (mask, 4, -1), (others, 0, -1)]
    rules = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    (tmp_path / "f").write_text("old")
    try:
        os.setxattr(tmp_path / "f", "system.posix_acl_access", rules)
    except OSError:
        pytest.skip("this file system has no access lists")
    write(tmp_path / "f")
    assert os.getxattr(tmp_path / "f", "system.posix_acl_access") == rules


def test_a_read_only_file_is_refused(tmp_path, split_model):
    target = tmp_path / "target"
    target.write_text("old")
    target.chmod(0o444)
    for attempt in (write, lambda path: lowbit.quantize_model(split_model, path, mode="f16")):
        with pytest.raises(lowbit.FileError, match="target is read-only"):
            attempt(target)
    assert target.read_text() == "old"


def test_new_external_data_replaces_none(tmp_path, write_model, monkeypatch):
    def quantize(weight):
        weights = ", ".join([str(weight)] * 1024)
        graph = f"(float[1, 32] x) => (float[1, 32] y) <float[32, 32] w = {{{weights}}}>"
        lowbit.quantize_model(write_model(f"g {graph} {{ y = MatMul(x, w) }}"), target, mode="f16")

    def answer(path):
        return lowbit.InferenceSession(path).run(None, {"x": [[1] * 32]})[0].max()

    monkeypatch.setattr(saving, "_LARGEST_FILE", 100)
    target = tmp_path / "q.onnx"
    quantize(1)
    older = shutil.copy(target, tmp_path / "older.onnx")
    target.chmod(0o600)
    quantize(2)
    assert (answer(older), answer(target)) == (32, 64)
    assert mode(target) == mode(tmp_path / "q.onnx.1.data") == 0o600


def test_a_killed_quantizer_leaves_no_samples(tmp_path, split_model):
    code = """if True:
        import lowbit, os, signal, sys
        def samples():
            yield from [{"x": [[1, 2, 3, 4]]}] * 5
            os.kill(os.getpid(), signal.SIGKILL)
        lowbit.quantize_model(sys.argv[1], sys.argv[2], samples(), mode="static", threads=1)"""
    folder = tmp_path / "out"
    folder.mkdir()
    command = [sys.executable, "-c", code, split_model, folder / "q.onnx"]
    result = subprocess.run(command, env=os.environ | {"TMPDIR": str(folder)})
    assert (result.returncode, list(folder.iterdir())) == (-signal.SIGKILL, [])


def test_stored_samples_come_back_in_any_order(tmp_path):
    with saving.workspace(tmp_path / "q.onnx", (), 1) as workspace:
        first = workspace.store({"a": np.arange(3), "b": np.ones((2, 2), np.float16)})
        assert workspace.fetch(first)["a"].tolist() == [0, 1, 2]
        second = workspace.store({"a": np.arange(5000)})
        assert workspace.fetch(second)["a"].tolist() == list(range(5000))
        assert workspace.fetch(first)["b"].tolist() == [[1, 1], [1, 1]]
