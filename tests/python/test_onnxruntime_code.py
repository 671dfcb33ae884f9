"""Code that was written for ONNX Runtime gives the same answers with lowbit in its place."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pytest

import lowbit

X = np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4)


def public(value):
    return {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}


def result(session, *options):
    name = session.get_inputs()[0].name
    return session.run([session.get_outputs()[0].name], {name: X}, *options)[0].tolist()


def tuned_session(ort, path):
    ort.set_default_logger_severity(3)
    ort.set_default_logger_verbosity(0)
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    options.use_deterministic_compute = True
    options.log_severity_level, options.logid = 4, "service"
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 2)
    session = ort.InferenceSession(
        str(path), sess_options=options, providers=["CPUExecutionProvider"], provider_options=[{}]
    )
    kept = session.get_session_options()
    return (
        result(session),
        kept.intra_op_num_threads,
        kept.graph_optimization_level.name,
        kept.get_session_config_entry("session.intra_op.allow_spinning"),
        session.end_profiling(),
    )


def choice_of_provider(ort, path):
    wanted = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    providers = [name for name in wanted if name in ort.get_available_providers()]
    session = ort.InferenceSession(path.read_bytes(), None, [(name, {}) for name in providers])
    session.disable_fallback()
    session.set_providers(providers)
    session.enable_fallback()
    return (
        result(session),
        session.get_providers(),
        session.get_provider_options(),
        session.get_overridable_initializers(),
        ort.get_device(),
        ort.get_all_providers()[-1],
    )


def run_options(ort, path):
    session, options = ort.InferenceSession(path), ort.RunOptions()
    options.log_severity_level, options.logid = 4, "request"
    options.add_run_config_entry("disable_synchronize_execution_providers", "0")
    options.terminate = True
    with pytest.raises(Exception, match=r"terminate|cancelled"):
        result(session, options)
    options.terminate = False
    entry = options.get_run_config_entry("disable_synchronize_execution_providers")
    return result(session, options), entry


def mistakes(ort, path):
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 1
    with pytest.raises(AttributeError):
        ort.RunOptions().terminated = True
    with pytest.raises(RuntimeError) as raised:
        ort.SessionOptions().get_session_config_entry("absent")
    return "absent" in str(raised.value)


def metadata(ort, path):
    model = onnx.load(path)
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "Ünïcode\ntext"
    model.model_version, model.graph.doc_string = 2**40 + 7, "of the graph"
    for key, value in [("names", "{0: '猫'}"), ("empty", ""), ("stride", "16"), ("stride", "32")]:
        model.metadata_props.add(key=key, value=value)
    return public(ort.InferenceSession(model.SerializeToString()).get_modelmeta())


def enumerations(ort, path):
    kinds = ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder
    return [{name: int(value) for name, value in kind.__members__.items()} for kind in kinds]


@pytest.mark.parametrize(
    "code", [tuned_session, choice_of_provider, run_options, mistakes, metadata, enumerations]
)
def test_only_the_import_changes(code, relu):
    with warnings.catch_warnings(action="error"):
        ours = code(lowbit, relu)
    assert ours == code(onnxruntime, relu)


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_has_every_field_with_its_default(kind):
    ours = getattr(lowbit, kind)()
    for name, value in public(getattr(onnxruntime, kind)()).items():
        if not callable(value):
            assert getattr(ours, name) == getattr(value, "value", value), name


def test_metadata_that_is_absent_or_not_utf8(relu):
    producer = b"\x12\x03a\xffb"
    meta = lowbit.InferenceSession(relu.read_bytes() + producer).get_modelmeta()
    assert meta == lowbit.ModelMetadata(r"a\xffb", "", "", 0, "relu", "", {})


@pytest.mark.parametrize(
    ("fields", "entry", "words"),
    [
        ({"optimized_model_filepath": "fast.onnx"}, "other", "fast.onnx is not written"),
        ({"enable_profiling": True}, "other", "InferenceSession.profile"),
        ({"graph_optimization_level": 0}, "other", "ORT_DISABLE_ALL"),
        ({}, "session.intra_op_thread_affinities", "affinity of the process"),
        ({}, "ep.context_enable", "no compiled model"),
    ],
)
def test_warns_of_an_option_that_would_mislead(relu, fields, entry, words):
    options = lowbit.SessionOptions(**fields)
    options.add_session_config_entry(entry, "1")
    with pytest.warns(UserWarning, match=words) as caught:
        lowbit.InferenceSession(relu, options)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["CPUExecutionProvider"], "SessionOptions, not list"),
        (onnxruntime.SessionOptions(), "not onnxruntime"),
        (lowbit.SessionOptions(execution_mode="parallel"), "execution_mode: 'parallel'"),
    ],
)
def test_refuses_wrong_options(relu, options, words):
    with pytest.raises(lowbit.InvalidArgumentError, match=words):
        lowbit.InferenceSession(relu, options)


def test_a_session_keeps_its_own_options(relu):
    options = lowbit.SessionOptions(intra_op_num_threads=2)
    session = lowbit.InferenceSession(relu, options, threads=1)
    assert options == lowbit.SessionOptions(intra_op_num_threads=2)
    for outside in (options, session.get_session_options()):
        outside.add_session_config_entry("key", "value")
    assert session.get_session_options() == lowbit.SessionOptions(intra_op_num_threads=1)


def test_a_scalar_may_come_with_an_axis(write_model):
    session = lowbit.InferenceSession(write_model("g (float x) => (float y) { y = Neg(x) }"))
    assert session.run(None, {"x": np.float32([2])})[0].tolist() == -2
    with pytest.raises(lowbit.InvalidArgumentError, match=r"has shape \[2\]"):
        session.run(None, {"x": np.float32([2, 3])})


def test_rarer_forms_of_the_call(relu):
    options = lowbit.SessionOptions()
    options.intra_op_num_threads = -1
    session = lowbit.InferenceSession(relu, options, disabled_optimizers=["X"], enable_fallback=0)
    assert session.threads == lowbit.cpu_info().default_threads
    assert len({options, session.get_modelmeta(), *session.get_inputs() * 2}) == 3


def test_an_unknown_keyword_gets_a_warning(relu):
    with pytest.warns(UserWarning, match="unknown keyword 'thread'") as caught:
        lowbit.InferenceSession(relu, thread=2)
    assert [warning.filename for warning in caught] == [__file__]


def test_set_seed_serves_later_sessions_without_one(write_model):
    path = write_model("noise (float[n] x) => (float[n] y) { y = RandomNormalLike(x) }")

    def noise(seed=None):
        session = lowbit.InferenceSession(path, lowbit.SessionOptions(seed=seed))
        return session.run(None, {"x": [0, 0, 0, 0]})[0].tolist()

    lowbit.set_seed(7)
    try:
        assert noise() == noise(7) != noise(8)
    finally:
        lowbit.set_seed(None)
    assert noise() != noise()
