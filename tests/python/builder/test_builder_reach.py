"""The builder reaches every operator: ONNX's own cases pass when it makes their graphs."""

import collections

import conformance
import numpy as np
import pytest
from importer_tables import REGISTRY
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import lowbit


def declared(kind):
    """The arguments of `input`."""
    options = {}
    for wrapper in ("optional", "sequence"):
        if kind.HasField(f"{wrapper}_type"):
            kind, options[wrapper] = getattr(kind, f"{wrapper}_type").elem_type, True
    tensor = kind.tensor_type
    axes = [axis.dim_value if axis.HasField("dim_value") else None for axis in tensor.shape.dim]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return {"dtype": dtype, "shape": axes if tensor.HasField("shape") else None, **options}


def array_of(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def add_graph(g, graph, values, opset):
    values = collections.ChainMap(
        {t.name: g.constant(array_of(t)) for t in graph.initializer}, values
    )
    for node in graph.node:
        inputs = [values[name] if name else None for name in node.input]
        attributes = {
            each.name: declared(each.tp)
            if each.type == AttributeProto.TYPE_PROTO
            else array_of(helper.get_attribute_value(each))
            for each in node.attribute
        }
        if node.op_type in WITH_BODIES:
            outputs = add_control_flow(g, node.op_type, inputs, attributes, values, opset)
        else:
            outputs = g.onnx(
                node.op_type, inputs, outputs=len(node.output), opset=opset, **attributes
            )
        values.update(zip(node.output, outputs, strict=True))
    return [values[output.name] for output in graph.output]


WITH_BODIES = {"If", "Loop", "Scan", "SequenceMap"}


def add_control_flow(g, op, inputs, attributes, values, opset):
    def body(name):
        graph = attributes[name]
        names = [each.name for each in graph.input]
        return lambda *given: add_graph(
            g, graph, values.new_child(dict(zip(names, given, strict=True))), opset
        )

    if op == "If":
        return g.if_else(inputs[0], body("then_branch"), body("else_branch"))
    if op == "SequenceMap":
        return g.map_sequences(body("body"), inputs)
    if op == "Scan":
        first = len(inputs) - attributes["num_scan_inputs"]
        return g.scan(body("body"), inputs[:first], inputs[first:])
    count, condition, *state = inputs
    return g.loop(
        lambda i, *state: body("body")(i, g.constant(True), *state),
        state,
        count=count,
        condition=True if condition is None else condition,
    )


def operators_that_pass():
    passed = set()
    for case in conformance.collect():
        graph, operators = case.model.graph, conformance.operators_of(case)
        # The expanded cases repeat the others as long formulas.
        if conformance.refusal(case) or conformance.exception_for(case) or "expanded" in case.name:
            continue
        opset = next(each.version for each in case.model.opset_import if not each.domain)
        if "Scan" in operators and opset < 9:  # It has a batch, which `loop` can walk.
            continue
        g = lowbit.GraphBuilder()
        inputs = {each.name: g.input(each.name, **declared(each.type)) for each in graph.input}
        try:
            for index, value in enumerate(add_graph(g, graph, inputs, opset)):
                g.output(str(index), value)
            session = g.build(threads=1)
            for given, outputs in case.data_sets:
                feeds = dict(zip(inputs, map(array_of, given), strict=True))
                for pair in zip(session.run(None, feeds), outputs, strict=True):
                    conformance.assert_agrees(*pair, case)
        except Exception as error:
            error.add_note(case.name)
            raise
        passed |= operators
    return passed


def test_every_operator_passes_its_cases_or_at_least_is_reached():
    passed = operators_that_pass()
    assert passed >= WITH_BODIES
    assert len(passed) > 180
    for domain, name in REGISTRY:
        if (domain or name not in passed) and name != "SequenceEmpty":
            # Its own importer misses the inputs.
            with pytest.raises(lowbit.Error, match=rf"\({name}\): .*(missing|no value)"):
                lowbit.GraphBuilder().onnx(name, domain=domain)
    assert lowbit.GraphBuilder().onnx("SequenceEmpty")[0].dtype == np.float32


def test_an_operator_of_onnx_runtime_beside_typed_ones(run, normal):
    x = normal(3, 8)
    y = run(lambda g, x: g.onnx("QuickGelu", [x * 2], domain="com.microsoft", alpha=1.5)[0], x)
    np.testing.assert_allclose(y, 2 * x / (1 + np.exp(-3 * np.float64(x))), rtol=1e-5)
