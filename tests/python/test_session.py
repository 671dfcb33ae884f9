import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from foreign_arrays import OnlyDLPack
from numpy.testing import assert_array_equal

import lowbit

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4)


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    assert not moved.flags.aligned
    return moved


def field_of_records(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("tag", np.uint8)])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize(
    "form", [lambda p: p, str, lambda p: p.read_bytes(), lambda p: bytearray(p.read_bytes())]
)
def test_loads_paths_and_bytes(relu, form):
    (y,) = lowbit.InferenceSession(form(relu)).run(None, {"x": X})
    assert_array_equal(y, np.maximum(X, 0), strict=True)


def test_loads_a_path_that_is_not_utf8(relu):
    path = relu.rename(relu.with_name("mod\udce8le.onnx"))
    assert lowbit.InferenceSession(path).get_inputs()[0].name == "x"
    path.write_bytes(b"")
    with pytest.raises(lowbit.InvalidModelError, match=r"mod\\xe8le"):
        lowbit.InferenceSession(path)


@pytest.mark.parametrize(
    "element", ["float", "double", "float16", "uint8", "int8", "int32", "int64", "bool"]
)
@pytest.mark.parametrize("shape", ["[batch, ?, 3]", "[2]", ""])
def test_describes_values_as_onnxruntime_does(write_model, element, shape):
    path = write_model(f"g ({element}{shape} x) => ({element}{shape} y) {{ y = Identity(x) }}")
    ours, theirs = lowbit.InferenceSession(path), onnxruntime.InferenceSession(path)
    for method in ("get_inputs", "get_outputs"):
        (mine,), (expected,) = getattr(ours, method)(), getattr(theirs, method)()
        assert (mine.name, mine.type, mine.shape) == (expected.name, expected.type, expected.shape)

    sizes = [size if isinstance(size, int) else 2 for size in mine.shape]
    x = np.random.default_rng(0).integers(0, 3, sizes).astype(lowbit._session.dtype_of(mine))
    (y,) = ours.run(None, {"x": x})
    assert_array_equal(y, theirs.run(None, {"x": x})[0], strict=True)
    assert not np.shares_memory(x, y)


def test_returns_outputs_in_the_order_asked(adder):
    session = lowbit.InferenceSession(adder)
    feeds = {"a": X[:, :3], "b": X[::-1, 1:] * 2}
    total = feeds["a"] + feeds["b"]
    assert_array_equal(session.run(None, feeds), [total, np.maximum(total, 0)])
    assert_array_equal(session.run(["relu", "sum"], feeds), [np.maximum(total, 0), total])
    assert_array_equal(session.run(("relu",), input_feed=feeds), [np.maximum(total, 0)])


@pytest.mark.parametrize(
    "array",
    [
        pytest.param(np.asfortranarray(X), id="column-major"),
        pytest.param(X[::-2, ::-1], id="reversed"),
        pytest.param(np.broadcast_to(X[5], (3, 4)), id="broadcast"),
        pytest.param(np.frombuffer(X.tobytes(), np.float32).reshape(6, 4), id="read-only"),
        pytest.param(X.astype(X.dtype.newbyteorder()), id="byte-swapped"),
        pytest.param(unaligned(X), id="unaligned"),
        pytest.param(field_of_records(X), id="odd-strides"),
        pytest.param(X[:0], id="empty"),
    ],
)
def test_takes_any_memory_layout(relu, array):
    before = array.copy()
    (y,) = lowbit.InferenceSession(relu).run(None, {"x": array})
    assert_array_equal(y, np.maximum(before, 0), strict=True)
    assert_array_equal(array, before)


@pytest.mark.parametrize("form", [np.ndarray.tolist, memoryview, OnlyDLPack])
def test_takes_lists_buffers_and_dlpack(relu, form):
    (y,) = lowbit.InferenceSession(relu).run(None, {"x": form(X)})
    assert_array_equal(y, np.maximum(X, 0), strict=True)


@pytest.mark.parametrize("values", [[1.5, 2], [300, 2], [[1], 2], ["a", "b"]])
def test_refuses_a_list_that_does_not_fit_the_type(write_model, values):
    session = lowbit.InferenceSession(
        write_model("g (uint8[2] x) => (uint8[2] y) { y = Identity(x) }")
    )
    with pytest.raises(lowbit.InvalidArgumentError, match='input "x"'):
        session.run(None, {"x": values})


def test_outputs_are_the_callers_own(relu):
    session = lowbit.InferenceSession(relu)
    x = X.copy()
    references = sys.getrefcount(x)
    (first,) = session.run(None, {"x": x})
    assert sys.getrefcount(x) == references
    session.run(None, {"x": -X})[0].fill(7)
    del session
    gc.collect()
    assert_array_equal(first, np.maximum(X, 0))


@pytest.mark.parametrize(
    ("names", "feeds", "words"),
    [
        (None, {"z": X}, ['"z"', '"x"']),
        (None, {}, ['"x"']),
        (None, {"x": X.astype(np.float64)}, ['"x"', "f64", "f32"]),
        (None, {"x": X.astype(np.complex64)}, ['"x"', "complex64"]),
        (None, {"x": None}, ['"x"', "object"]),
        (None, {"x": X[:, :3]}, ['"x"', "[6, 3]", "4"]),
        (None, {"x": X[0]}, ['"x"', "[4]"]),
        (None, {0: X}, ["must be a str"]),
        (None, X, ["must be a dict", '"x"']),
        (["w"], {"x": X}, ['"w"', '"y"']),
        ("y", {"x": X}, ["must be a list"]),
    ],
)
def test_a_bad_call_names_its_cause_and_spoils_nothing(relu, names, feeds, words):
    session = lowbit.InferenceSession(relu)
    with pytest.raises(lowbit.InvalidArgumentError) as raised:
        session.run(names, feeds)
    assert all(word in str(raised.value) for word in words), raised.value
    assert_array_equal(session.run(None, {"x": X})[0], np.maximum(X, 0))


def test_errors_are_also_the_builtin_ones(relu, write_model):
    with pytest.raises(OSError, match=r"absent\.onnx"):
        lowbit.InferenceSession(relu.with_name("absent.onnx"))
    with pytest.raises(ValueError, match="ONNX"):
        lowbit.InferenceSession(b"hello, world")
    with pytest.raises(NotImplementedError, match="Frobnicate"):
        lowbit.InferenceSession(write_model("g (float[1] x) => (float[1] y) { y = Frobnicate(x) }"))
    with pytest.raises(TypeError, match="SerializeToString"):
        lowbit.InferenceSession(onnx.load(relu))
    with pytest.raises(ValueError, match="null character"):
        lowbit.InferenceSession(f"{relu}\0.txt")


def test_thread_count(relu):
    options = lowbit.SessionOptions()
    assert lowbit.InferenceSession(relu, options).threads == lowbit.cpu_info().default_threads
    options.intra_op_num_threads = 3
    assert lowbit.InferenceSession(relu, sess_options=options).threads == 3
    assert lowbit.InferenceSession(relu, options, threads=np.int64(5)).threads == 5


@pytest.mark.parametrize("threads", [-1, 1.5, "2", 2**40])
def test_refuses_a_bad_thread_count(relu, threads):
    with pytest.raises(lowbit.InvalidArgumentError, match="thread count"):
        lowbit.InferenceSession(relu, threads=threads)


def test_warns_of_providers_other_than_the_cpu(relu):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as warnings:
        lowbit.InferenceSession(
            relu, providers=[("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
        )
    assert len(warnings) == 1


def test_describe_and_profile_report_the_same_nodes(demo_models):
    session = lowbit.InferenceSession(demo_models["int8"])
    described = session.describe({"image": (3, 1, 28, 28)})
    profiled = session.profile({"image": np.zeros((3, 1, 28, 28), np.float32)}, runs=2)
    assert [(n.name, n.kernel) for n in described] == [(n.name, n.kernel) for n in profiled]
    assert described[-1].output_shape == (3, 10)
    assert session.describe()[-1].output_shape == (1, 10)
    assert sum(n.seconds for n in described) == 0 < sum(n.seconds for n in profiled)


def test_a_run_lets_other_python_threads_go_on(demo_models):
    session = lowbit.InferenceSession(demo_models["float32"], threads=1)
    feeds = {"image": np.zeros((64, 1, 28, 28), np.float32)}
    session.run(None, feeds)
    go, woke = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and woke.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # From here, the GIL moves only when it is given up.
    try:
        go.set()
        overlapped = any(session.run(None, feeds) and woke.is_set() for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert overlapped


def test_threads_share_a_session(demo_models):
    session = lowbit.InferenceSession(demo_models["int8"], threads=2)
    images = np.random.default_rng(0).random((8, 1, 28, 28), np.float32)
    (expected,) = session.run(None, {"image": images})
    counts = [1 + index % 8 for index in range(48)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda count: session.run(None, {"image": images[:count]})[0], counts)
    for count, result in zip(counts, results, strict=True):
        assert_array_equal(result, expected[:count])


def test_lists_do_not_ask_for_the_inputs_again_and_again(adder, monkeypatch):
    session, calls = lowbit.InferenceSession(adder), []
    inputs = session.get_inputs()
    monkeypatch.setattr(session, "get_inputs", lambda: calls.append(1) or inputs)
    for _ in range(2):
        assert session.run(["sum"], {"a": [[1, 2, 3]], "b": [[1, 1, 1]]})[0].tolist() == [[2, 3, 4]]
    assert len(calls) == 1


def test_an_output_may_differ_from_its_declared_shape_after_it_has_agreed(write_model):
    path = write_model("g (float[3] x) => (int64[1, 2] y) { y = NonZero(x) }")
    session = lowbit.InferenceSession(path)
    rows = [[1, 0, 1], [0, 1, 1], [0, 1, 0], [1, 1, 0]]
    results = [session.run(None, {"x": np.float32(row)})[0] for row in rows]
    assert [y.tolist() for y in results] == [[[0, 2]], [[1, 2]], [[1]], [[0, 1]]]
