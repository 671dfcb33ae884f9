"""The cache's folder, and all that can happen to it and to the model."""

import os
import pickle
import re
import shutil
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import lowbit
from lowbit._cli import main

DEPTH = 64
X = np.ones((1, DEPTH), np.float32)
LOAD = """
import sys, lowbit
session = lowbit.InferenceSession(sys.argv[1], threads=1, weight_cache=sys.argv[2])
print(session.weight_cache.outcome, session.weight_cache.file, flush=True)
sys.stdin.read()
"""


def weights(seed=0, columns=48):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-8, 8, (DEPTH, columns), np.int8).astype(np.float32)


def save(path, matrix, inputs="", **options):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        product (float[n, {DEPTH}] x{inputs}) => (float[n, m] y) {{ y = MatMul(x, w) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(matrix, "w"))
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, **options)
    return path


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "model.onnx", weights())


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "made" / "cache"


@pytest.fixture
def load(folder):
    """Checks the outcome and the result, and returns the report."""

    def checked(model, outcome, matrix=None, **options):
        options = lowbit.SessionOptions(**{"weight_cache": folder, **options})
        session = lowbit.InferenceSession(model, options)
        assert session.weight_cache.outcome == outcome, session.weight_cache.problem
        expected = (weights() if matrix is None else matrix).sum(0, keepdims=True)
        np.testing.assert_array_equal(session.run(None, {"x": X})[0], expected)
        return session.weight_cache

    return checked


def start(model, folder, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", LOAD, model, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def negate_in_place(path, matrix):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(matrix.tobytes()[:1024]))
        file.write((-matrix).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_it_is_off_unless_asked_for(model, load):
    assert load(model, "off", weight_cache=None) == lowbit.WeightCacheReport("off", None, "")


def test_a_model_is_known_by_its_content(model, folder, load, tmp_path):
    file = load(model, "written").file
    assert load(shutil.copy(model, tmp_path / "copy"), "found", intra_op_num_threads=3).file == file
    assert load(model.read_bytes(), "found").file == file
    assert list(folder.iterdir()) == [file]


@pytest.mark.parametrize("is_external", [False, True])
def test_a_change_that_keeps_the_size_and_the_time(tmp_path, load, is_external):
    model = save(tmp_path / "m.onnx", weights(), save_as_external_data=is_external, location="w")
    load(model, "written")
    negate_in_place(tmp_path / "w" if is_external else model, weights())
    load(model, "written", -weights())
    load(model, "found", -weights())


def test_a_large_file_that_changes_through_an_open_mapping(tmp_path, load):
    """Its digest may be noted, and a write to a page that is already dirty changes no time."""
    matrix = weights()
    model = save(tmp_path / "m.onnx", matrix, save_as_external_data=True, location="w")
    os.truncate(tmp_path / "w", 32 << 20)
    mapped = np.memmap(tmp_path / "w", np.float32, "r+", shape=matrix.shape)
    for value in (100, 200):
        mapped[0, 0] = matrix[0, 0] = value
        time.sleep(0.03)
        load(model, "written", matrix)
        load(model, "found", matrix)
    negate_in_place(tmp_path / "w", matrix)
    load(model, "written", -matrix)


def test_a_damaged_file_is_rebuilt(model, load):
    file = load(model, "written").file
    sound = file.read_bytes()
    places = [*range(0, len(sound), 997), *range(len(sound) - 250, len(sound), 7), len(sound) - 1]
    flipped = [sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :] for at in places]
    for damaged in (*flipped, b"", sound[:9], sound[:-1], sound[4096:], sound + b"\0", sound * 2):
        file.write_bytes(damaged)
        load(model, "written")
        assert file.read_bytes() == sound


def test_another_models_file_is_not_taken(model, load, tmp_path):
    file = load(model, "written").file
    load(save(tmp_path / "other.onnx", weights(1)), "written", weights(1)).file.replace(file)
    load(model, "written")


def test_each_back_end_has_its_own_file(model, folder, load):
    if lowbit.cpu_info().isa == "scalar":
        pytest.skip("there is only one")
    file = load(model, "written").file
    outcome, other = start(model, folder, LOWBIT_ISA="scalar").communicate()[0].split(maxsplit=1)
    assert (outcome, sorted(folder.iterdir())) == ("written", sorted([file, Path(other.strip())]))


def test_only_the_owner_can_read_or_write(model, folder, load):
    before = os.umask(0)
    try:
        file = load(model, "written").file
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, file)] == [0o700, 0o600]
    file.chmod(0o644)
    load(model, "found")
    file.chmod(0o664)
    assert stat.S_IMODE(load(model, "written").file.stat().st_mode) == 0o600


def test_a_draft_that_is_not_private_is_left_alone(model, load, tmp_path):
    file = load(model, "written").file
    draft = file.rename(file.with_suffix(".partial"))
    draft.chmod(0o644)
    assert "private" in load(model, "unused").problem
    draft.unlink()
    draft.symlink_to(tmp_path / "elsewhere")
    load(model, "unused")
    assert not (tmp_path / "elsewhere").exists()


def test_a_folder_that_cannot_be_made(model, load):
    assert "Not a directory" in load(model, "unused", weight_cache=model / "cache").problem


@pytest.mark.skipif(os.geteuid() == 0, reason="root writes anywhere")
def test_a_read_only_folder(model, folder, load, tmp_path):
    load(model, "written")
    folder.chmod(0o500)
    load(model, "found")
    assert "denied" in load(save(tmp_path / "other.onnx", weights(1)), "unused", weights(1)).problem
    folder.chmod(0o700)


def test_threads_that_start_at_once_write_once(model, folder):
    def outcome(_):
        return lowbit.InferenceSession(model, weight_cache=folder).weight_cache.outcome

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(outcome, range(6))) == [*["found"] * 5, "written"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_processes_that_start_at_once_hold_one_copy(tmp_path, folder):
    matrix = weights(columns=1 << 16)
    model = save(tmp_path / "m.onnx", matrix)
    processes = [start(model, folder) for _ in range(4)]
    outcomes = sorted(process.stdout.readline().split()[0] for process in processes)
    maps = [Path(f"/proc/{process.pid}/smaps").read_text() for process in processes]
    for process in processes:
        process.communicate()
    assert outcomes == ["found", "found", "found", "written"]
    shares = [int(re.search(r"\.weights\n.*?\nPss: *(\d+)", each, re.DOTALL)[1]) for each in maps]
    assert shares == pytest.approx([matrix.nbytes / 1024 / 4] * 4, rel=0.01)


def test_a_session_outlives_the_folder(model, folder):
    session = lowbit.InferenceSession(model, weight_cache=folder)
    shutil.rmtree(folder)
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], X @ weights())


def test_the_least_recently_used_go_first(tmp_path, folder, load):
    def use(seed, outcome, **options):
        model = save(tmp_path / f"{seed}.onnx", weights(seed))
        return load(model, outcome, weights(seed), **options).file

    files = [use(seed, "written") for seed in range(3)]
    for age, file in enumerate(files):
        os.utime(file, (time.time() - 100 + age, 0))
    use(0, "found")
    stranger = folder / "notes.weights"
    stranger.write_bytes(bytes(1 << 20))
    files.append(use(3, "written", weight_cache_limit=3 * files[0].stat().st_size))
    assert set(folder.iterdir()) == {stranger, files[0], files[2], files[3]}

    files[0].rename(files[0].with_suffix(".partial"))
    os.utime(files[2], (time.time() - 31 * 86400, 0))
    files.append(use(4, "written"))
    assert set(folder.iterdir()) == {stranger, files[3], files[4]}
    assert {use(5, "written", weight_cache_limit=1), stranger} == set(folder.iterdir())


def test_mapped_weights_count_towards_the_memory_limit(tmp_path, load):
    matrix = weights(columns=1 << 13)
    model = save(tmp_path / "m.onnx", matrix)
    load(model, "written", matrix, memory_limit=3 * matrix.nbytes)
    load(model, "found", matrix, memory_limit=matrix.nbytes * 3 // 2)
    with pytest.raises(lowbit.LimitExceededError):
        load(model, "found", matrix, memory_limit=matrix.nbytes // 2)


def test_a_faulty_model_gets_the_same_error(model, folder, tmp_path):
    model.write_bytes(model.read_bytes()[:-100])
    for path in (model, tmp_path / "absent.onnx"):
        with pytest.raises(lowbit.Error) as plain:
            lowbit.InferenceSession(path)
        with pytest.raises(plain.type, match=re.escape(str(plain.value))):
            lowbit.InferenceSession(path, weight_cache=folder)
    assert not list(folder.glob("*"))


def test_an_initializer_can_still_be_fed(tmp_path, folder):
    model = save(tmp_path / "m.onnx", weights(), f", float[{DEPTH}, 48] w")
    session = lowbit.InferenceSession(model, weight_cache=folder)
    np.testing.assert_array_equal(session.run(None, {"x": X, "w": weights(1)})[0], X @ weights(1))


@pytest.mark.parametrize("is_external", [False, True])
def test_a_pickle_finds_the_same_file(tmp_path, monkeypatch, is_external):
    model = save(tmp_path / "m.onnx", weights(), save_as_external_data=is_external, location="w")
    monkeypatch.chdir(tmp_path)
    session = lowbit.InferenceSession(model, weight_cache="relative")
    monkeypatch.chdir(tmp_path.parent)
    restored = pickle.loads(pickle.dumps(session))
    assert restored.weight_cache == lowbit.WeightCacheReport("found", session.weight_cache.file, "")
    np.testing.assert_array_equal(restored.run(None, {"x": X})[0], X @ weights())


@pytest.mark.parametrize(
    "options",
    [{"weight_cache": each} for each in (True, "", "a\0b")] + [{"weight_cache_limit": -1}],
)
def test_bad_options_are_named(model, options):
    with pytest.raises(lowbit.InvalidArgumentError, match=next(iter(options))):
        lowbit.InferenceSession(model, lowbit.SessionOptions(**options))


def test_a_built_graph_says_that_it_does_without(folder):
    graph = lowbit.GraphBuilder()
    graph.output("y", graph.constant(weights()))
    report = graph.build(lowbit.SessionOptions(weight_cache=folder)).weight_cache
    assert (report.outcome, "files or bytes" in report.problem) == ("unused", True)


def test_the_command_line(model, folder, load, capsys):
    assert main(["inspect", str(model), "--weight-cache", str(folder)]) == 0
    load(model, "found")
    assert capsys.readouterr().err == ""
    assert main(["inspect", str(model), "--weight-cache", str(model)]) == 0
    assert "the weight cache is not used" in capsys.readouterr().err
