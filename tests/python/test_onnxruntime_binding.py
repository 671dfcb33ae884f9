"""Values, bindings, background runs and given weights behave as ONNX Runtime's do."""

import pickle
import queue
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import lowbit

A = np.arange(6, dtype=np.float32).reshape(2, 3) - 4
B = np.ones((2, 3), np.float32)
X = np.float32([[1, 1, 1, 1]])


def lists(arrays):
    return [np.asarray(array).tolist() for array in arrays]


def values(ort, path):
    array = A.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    value.update_inplace(B)
    bits = np.uint16([0x3F80])
    others = [
        ort.OrtValue.ortvalue_from_shape_and_type([2, 0], np.int64),
        ort.OrtValue.ortvalue_from_shape_and_type([3], onnx.TensorProto.FLOAT16),
        ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16),
        ort.OrtValue.from_dlpack(np.array([True])),
    ]
    facts = "shape data_type element_type tensor_size_in_bytes device_name has_value is_tensor"
    return (
        lists([array, value.numpy(), np.from_dlpack(value)]),
        value.data_ptr() == array.ctypes.data,
        [getattr(each, fact)() for each in (value, *others) for fact in facts.split()],
    )


def running_with_values(ort, path):
    session, wrap = ort.InferenceSession(path), ort.OrtValue.ortvalue_from_numpy
    feeds = {"a": wrap(A), "b": wrap(B)}
    return lists(session.run_with_ort_values(["relu"], feeds) + session.run(None, feeds))


def binding_arrays(ort, path):
    session, a = ort.InferenceSession(path), A.copy()
    binding = session.io_binding()
    binding.bind_cpu_input("a", a)
    binding.bind_ortvalue_input("b", ort.OrtValue.ortvalue_from_numpy(B))
    binding.bind_output("relu")
    binding.bind_output("sum", "cpu")
    session.run_with_iobinding(binding)
    first = binding.copy_outputs_to_cpu()
    a += 2
    session.run_with_iobinding(binding, ort.RunOptions())
    return lists(first), lists(binding.get_outputs())


def binding_addresses(ort, path):
    session, result = ort.InferenceSession(path), np.zeros_like(A)
    binding = ort.IOBinding(session)
    binding.bind_output("sum")
    binding.clear_binding_outputs()
    binding.bind_input("a", "cpu", 0, np.float32, A.shape, A.ctypes.data)
    binding.bind_input("b", "cpu", 0, onnx.TensorProto.FLOAT, [2, 3], B.ctypes.data)
    binding.bind_output("relu", "cpu", 0, np.float32, A.shape, result.ctypes.data)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    return result.tolist(), [v.data_ptr() == result.ctypes.data for v in binding.get_outputs()]


def a_state_that_is_input_and_output(ort, path):
    session, state = ort.InferenceSession(path), ort.OrtValue.ortvalue_from_numpy(A.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("a", state)
    binding.bind_cpu_input("b", B)
    binding.bind_ortvalue_output("sum", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    return state.numpy().tolist()


def running_in_the_background(ort, path):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(path, options)

    def callback(outputs, tag, error):
        calls.put((tag, lists(outputs), bool(error), threading.current_thread() is caller))

    caller = threading.current_thread()
    feeds = {"right": {"a": A, "b": B}, "wrong": {"a": A, "b": np.float32([1])}}
    for tag, feed in feeds.items():
        session.run_async(["relu"], feed, callback, tag)
    return sorted(calls.get(timeout=60) for _ in feeds)


def private_attributes(ort, path):
    sessions = ort.InferenceSession(path), ort.InferenceSession(path.read_bytes())
    names = "_model_path", "_model_bytes", "_providers", "_provider_options"
    return [getattr(session, name) for session in sessions for name in names]


@pytest.mark.parametrize(
    "code",
    [
        values,
        running_with_values,
        binding_arrays,
        binding_addresses,
        a_state_that_is_input_and_output,
        running_in_the_background,
        private_attributes,
    ],
)
def test_only_the_import_changes(code, adder):
    assert code(lowbit, adder) == code(onnxruntime, adder)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda b: None, "no output is bound"),
        (lambda b: b.bind_output("sum", "cuda"), "no device 'cuda'"),
        (lambda b: b.bind_output("sum", buffer_ptr=8), "needs an element_type and a shape"),
        (lambda b: b.bind_input("a", "cpu", 0, np.float32, [2, 3], 0), 'address of "a" is 0'),
        (lambda b: b.bind_input("a", "cpu", 0, np.float32, [-1, 3], 8), "negative size"),
        (lambda b: b.bind_input("a", "cpu", 0, 999, [2, 3], 8), "999 is not a type"),
        (lambda b: b.bind_output("summ"), "summ"),
        (lambda b: b.bind_ortvalue_output("sum", lowbit.OrtValue(A[0])), r"float32 \[3\]"),
        (lambda b: lowbit.OrtValue(A).update_inplace(np.zeros(6)), "not 6 of float64"),
    ],
)
def test_a_mistake_is_named(adder, mistake, words):
    session = lowbit.InferenceSession(adder)
    binding = session.io_binding()
    binding.bind_cpu_input("a", A)
    binding.bind_cpu_input("b", B)
    with pytest.raises(lowbit.InvalidArgumentError, match=words):
        mistake(binding)
        session.run_with_iobinding(binding)


def test_an_error_in_a_callback_is_shown(adder, monkeypatch):
    shown = queue.Queue()
    monkeypatch.setattr(sys, "excepthook", lambda kind, *rest: shown.put(kind))
    lowbit.InferenceSession(adder).run_async(None, {"a": A, "b": B}, lambda *_: 1 / 0, None)
    assert shown.get(timeout=60) is ZeroDivisionError


@pytest.mark.parametrize("form", ["external", "inline"])
def test_an_added_initializer_replaces_the_models(split_model, form):
    model = split_model if form == "external" else onnx.load(split_model).SerializeToString()
    options = lowbit.SessionOptions()
    options.add_initializer("b", lowbit.OrtValue.ortvalue_from_numpy(np.float32([20])))
    options.add_initializer("of another model", lowbit.OrtValue.ortvalue_from_numpy(A))
    session = lowbit.InferenceSession(model, pickle.loads(pickle.dumps(options)))
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert lists(each.run(None, {"x": X})) == [[[21, 22, 23, 24]]]


@pytest.mark.parametrize("ort", [lowbit, onnxruntime])
def test_external_weights_may_come_from_memory(split_model, ort):
    w, b = 2 * np.eye(4, dtype=np.float32), np.float32([5])
    as_values, as_files = ort.SessionOptions(), ort.SessionOptions()
    wrapped = [ort.OrtValue.ortvalue_from_numpy(each) for each in (w, b)]
    as_values.add_external_initializers(["w", "b"], wrapped)
    files = [w.tobytes(), b.tobytes()]
    as_files.add_external_initializers_from_files_in_memory(["w.bin", "more/b"], files, [64, 4])
    for options in (as_values, as_files):
        session = ort.InferenceSession(split_model.read_bytes(), options)
        assert lists(session.run(None, {"x": X})) == [[[7, 7, 7, 7]]]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["b"], r"float \[1\] in the model, but float \[2, 3\] in the options"),
        (["c"], 'no initializer "c"'),
        (["b", "w"], "2 names, 1 values"),
    ],
)
def test_weights_that_do_not_fit_are_refused(split_model, names, words):
    options = lowbit.SessionOptions()
    with pytest.raises(lowbit.InvalidArgumentError, match=words):
        options.add_external_initializers(names, [lowbit.OrtValue.ortvalue_from_numpy(A)])
        lowbit.InferenceSession(split_model, options)
