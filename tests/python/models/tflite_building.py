"""Writing small TFLite models through the schema's classes, and running them on LiteRT."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import lowbit

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU, RELU6, TANH = 1, 3, 4


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def levels(dtype, *shape, seed=0):
    """The whole range, but that signed weights never use the least value."""
    info = np.iinfo(dtype)
    random = np.random.default_rng([seed, *shape])
    return random.integers(max(info.min, -info.max), info.max, shape, dtype, endpoint=True)


def ints(*values):
    return np.array(values, np.int32)


def table(name, /, **fields):
    made = getattr(schema, f"{name}T")()
    for field, value in fields.items():
        assert hasattr(made, field), field
        setattr(made, field, value)
    return made


class Graph:
    """A subgraph. A tensor is its index; an array given to an operator becomes a constant."""

    def __init__(self, parent=None):
        self.model = parent.model if parent else table("Model", version=3, subgraphs=[])
        if not parent:
            self.model.operatorCodes, self.model.buffers = [], [table("Buffer")]
        self.index = len(self.model.subgraphs)
        self.table = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.table)
        self.feeds = []

    def tensor(self, dtype=np.float32, shape=(), scale=None, zero=0, axis=0, **fields):
        kind = dtype if isinstance(dtype, str) else np.dtype(dtype).name.upper()
        fields = {"name": f"t{len(self.table.tensors)}", **fields}
        made = table("Tensor", type=getattr(schema.TensorType, kind), shape=list(shape), **fields)
        if scale is not None:
            scales = np.atleast_1d(scale).tolist()
            made.quantization = table(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=[zero] * len(scales),
                quantizedDimension=axis,
            )
        self.table.tensors.append(made)
        return len(self.table.tensors) - 1

    def buffer(self, data):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def constant(self, array, *quantization, **fields):
        array = np.asarray(array)
        buffer = self.buffer(array.tobytes())
        return self.tensor(array.dtype, array.shape, *quantization, buffer=buffer, **fields)

    def nibbles(self, array, *quantization):
        pairs = (array & 15).astype(np.uint8).reshape(-1, 2)
        buffer = self.buffer((pairs[:, 0] | pairs[:, 1] << 4).tobytes())
        return self.tensor("INT4", array.shape, *quantization, buffer=buffer)

    def input(self, array, *quantization, **fields):
        array = np.asarray(array)
        self.feeds.append(array)
        self.table.inputs.append(self.tensor(array.dtype, array.shape, *quantization, **fields))
        return self.table.inputs[-1]

    def op(self, name, /, *inputs, out=None, options=None, custom=None, version=1, **fields):
        """`options` names the table that `fields` fill. `out` is a tensor or a list of them, and by
        default one like the first input. With `custom` bytes, the operator is a custom one."""
        inputs = [self._index(each) for each in inputs]
        out = self._like(inputs[0]) if out is None else out
        code = getattr(schema.BuiltinOperator, name if custom is None else "CUSTOM")
        codes = self.model.operatorCodes
        codes.append(table("OperatorCode", builtinCode=code, version=version))
        codes[-1].deprecatedBuiltinCode = min(code, 127)
        made = table("Operator", opcodeIndex=len(codes) - 1, inputs=inputs)
        made.outputs = out if isinstance(out, list) else [out]
        if custom is not None:
            codes[-1].customCode, made.customOptions = name, list(custom)
        elif options and hasattr(schema.BuiltinOptions2, kind := f"{options}Options"):
            made.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
            made.builtinOptions2 = table(kind, **fields)
        elif options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            made.builtinOptions = table(kind, **fields)
        self.table.operators.append(made)
        return out

    def giving(self, *outputs):
        self.table.outputs = list(outputs or self.table.operators[-1].outputs)
        return self

    def serialized(self):
        if not self.table.outputs:
            self.giving()
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _index(self, given):
        if given is None:
            return -1
        return given if type(given) is int else self.constant(given)

    def _like(self, index):
        other = self.table.tensors[index]
        made = self.tensor()
        self.table.tensors[made].type = other.type
        self.table.tensors[made].quantization = other.quantization
        return made


class LiteRT:
    """Its own kernels; or with `xnnpack`, which needs true shapes, what its users get."""

    def __init__(self, graph, *, xnnpack=False):
        self._interpreter = Interpreter(
            model_content=graph.serialized(),
            num_threads=1,
            experimental_op_resolver_type=OpResolverType.AUTO
            if xnnpack
            else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )

    def __call__(self, feeds):
        interpreter = self._interpreter
        inputs = list(zip(interpreter.get_input_details(), feeds, strict=True))
        for details, array in inputs:
            if tuple(details["shape"]) != array.shape:
                interpreter.resize_tensor_input(details["index"], array.shape)
        interpreter.allocate_tensors()
        for details, array in inputs:
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def load(graph, **options):
    return lowbit.InferenceSession(graph.serialized(), threads=1, **options)


def run(session, feeds):
    names = (value.name for value in session.get_inputs())
    return session.run(None, dict(zip(names, feeds, strict=True)))


def assert_alike(ours, theirs, *, steps=0):
    for mine, expected in zip(ours, theirs, strict=True):
        assert (mine.dtype, mine.shape) == (expected.dtype, expected.shape)
        if mine.dtype.kind == "f":
            np.testing.assert_allclose(mine, expected, rtol=2e-5, atol=2e-5)
        else:
            np.testing.assert_allclose(mine.astype(np.int64), expected, rtol=0, atol=steps)


def check(graph, feeds=None, *, steps=0, xnnpack=False):
    """Compares lowbit with LiteRT, and returns the session."""
    session, feeds = load(graph), feeds or graph.feeds
    assert_alike(run(session, feeds), LiteRT(graph, xnnpack=xnnpack)(feeds), steps=steps)
    return session


def operators(session):
    """Those of the nodes that do more than give their input another shape."""
    return [node.op for node in session.describe() if node.kernel != "view"]
