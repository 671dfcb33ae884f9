"""Damaging valid models in ways that still reach the operators, and trying them under a cap.

`try_all` starts this file as a script, so that a crash or a hang takes down only that process.
"""

import math
import os
import pickle
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx import AttributeProto, ModelProto, TensorProto, helper, numpy_helper

import lowbit

MEMORY_LIMIT = 32 << 20
ADDRESS_SPACE = 512 << 20  # Beyond what the process has when it starts.
INTEGERS = [0, 1, -1, 2, 3, -2, 7, 33, -100, 65537, 2**27, 2**31 - 1, -(2**31), 2**32, 2**40, 2**62]
INTEGERS += [2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 1e-30, 1e7, 3e9, 1e19, 3e38, -3e38, math.inf, -math.inf, math.nan]
TYPES = [np.float32, np.float16, np.float64, np.int8, np.uint8, np.int32, np.int64, np.bool_]


def _attribute(random, model, feeds):
    attributes = [each for node in model.graph.node for each in node.attribute]
    if not attributes:
        return _element(random, model, feeds)
    attribute = random.choice(attributes)
    if attribute.type == AttributeProto.INT:
        attribute.i = random.choice(INTEGERS)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = random.choice(FLOATS)
    elif attribute.type == AttributeProto.STRING:
        attribute.s = attribute.s[: random.randrange(len(attribute.s) + 1)]
    elif attribute.ints and random.random() < 0.8:
        attribute.ints[random.randrange(len(attribute.ints))] = random.choice(INTEGERS)
    else:
        attribute.ints[:] = random.choice([attribute.ints[1:], [*attribute.ints, 1], []])
    return None


def _added_attribute(random, model, _):
    """ONNX's cases leave most attributes at their defaults."""
    from onnx import defs

    node = random.choice(model.graph.node)
    known = defs.get_schema(node.op_type).attributes if defs.has(node.op_type) else {}
    given = {each.name for each in node.attribute}
    if absent := sorted(known.keys() - given):
        name = random.choice(absent)
        sizes = [random.choice([1, 2, random.choice(INTEGERS)]) for _ in range(4)]
        value = {"INT": random.choice(INTEGERS), "FLOAT": random.choice(FLOATS)}.get(
            known[name].type.name, sizes[: random.choice([1, 2, 2, 4])]
        )
        node.attribute.append(helper.make_attribute(name, value))


def _element(random, _, feeds):
    # Small inputs are mostly sizes, axes, indices and scales.
    name = random.choices(list(feeds), [1 / (1 + value.size) for value in feeds.values()])[0]
    if (value := feeds[name].copy()).size:
        choices = FLOATS if value.dtype.kind == "f" else INTEGERS
        value.flat[random.randrange(value.size)] = np.array(random.choice(choices)).astype(
            value.dtype
        )
    feeds[name] = value


def _shape(random, _, feeds):
    name = random.choice(list(feeds))
    shape = list(feeds[name].shape)
    at = random.randrange(len(shape) + 1)
    shape[at : at + random.randrange(2)] = random.choice([[], [0], [0], [1], [2], [5]])
    if math.prod(shape) < 2**16:
        feeds[name] = np.resize(feeds[name], shape)


def _size(random, _, feeds):
    """Changes a size wherever it occurs, so that shapes still agree. Empty tensors may get huge."""
    sizes = sorted({size for value in feeds.values() for size in value.shape})
    if not sizes:
        return
    changed, enlarged, new = random.choice(sizes), random.choice(sizes), random.choice([0, 0, 1, 7])
    huge = random.choice([enlarged, 2**28, 2**40])
    for name, value in feeds.items():
        shape = [new if size == changed else size for size in value.shape]
        if (
            0 in shape
            and enlarged in shape
            and enlarged > 0
            and math.prod(filter(None, shape)) < 2**16
        ):
            shape[shape.index(enlarged)] = huge
        if math.prod(shape) < 2**16:
            feeds[name] = np.resize(value, shape)


def _type(random, _, feeds):
    name = random.choice(list(feeds))
    feeds[name] = feeds[name].astype(random.choice(TYPES))


def _edge(random, model, feeds):
    node = random.choice(model.graph.node)
    at = random.randrange(len(node.input) + 1)
    names = list(node.input)
    names[at : at + 1] = random.choice([[], [""], [random.choice(list(feeds))]])
    node.input[:] = names


def _opset(random, model, _):
    model.opset_import[0].version = random.randrange(7, 30)


DAMAGES = [_attribute, _element, _shape, _size] * 2 + [_added_attribute, _type, _edge, _opset]


def damaged(random, original, inputs):
    """A serialised model and its feeds. An input becomes constant, or of free or fixed size."""
    model = ModelProto()
    model.CopyFrom(original)
    feeds = {}
    for declared, value in zip(model.graph.input, inputs, strict=False):
        if isinstance(value, list):  # The items of a sequence are damaged one by one.
            items = {f"{declared.name}.{index}": item for index, item in enumerate(value)}
            model.graph.node.append(helper.make_node("SequenceConstruct", items, [declared.name]))
            feeds |= {name: np.asarray(item) for name, item in items.items()}
        elif isinstance(value, TensorProto):
            feeds[declared.name] = numpy_helper.to_array(value)
        elif value is not None:
            feeds[declared.name] = np.asarray(value)
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    feeds |= constants
    with np.errstate(all="ignore"):
        for damage in random.choices(DAMAGES, k=random.choice([1, 1, 2, 3])):
            damage(random, model, feeds)
    del model.graph.input[:], model.graph.initializer[:]
    for name, value in list(feeds.items()):
        if random.random() < (0.95 if name in constants else 0.4) or value.dtype.isbuiltin != 1:
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
        else:
            shape = random.choice([value.shape, [None] * value.ndim, None])
            element = helper.np_dtype_to_tensor_dtype(value.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, element, shape))
    for output in model.graph.output:
        output.ClearField("type")
    data = bytearray(model.SerializeToString())
    if random.random() < 0.05:
        data[random.randrange(len(data))] = random.randrange(256)
    return bytes(data), feeds


def try_all(cases, folder):
    """For each model and its feeds: "ran", "refused", "stopped", or else what went wrong."""
    path = Path(folder, "cases.pickle")
    outcomes = []
    while len(outcomes) < len(cases):
        path.write_bytes(pickle.dumps(cases[len(outcomes) :]))
        child = subprocess.run([sys.executable, __file__, path], stdout=subprocess.PIPE, text=True)
        outcomes += child.stdout.splitlines()
        if child.returncode > 0:
            raise RuntimeError(f"the process failed after {len(outcomes)} models")
        if child.returncode < 0:
            outcomes.append(f"ended by {signal.Signals(-child.returncode).name}")
    return outcomes


def _outcome(model, feeds):
    # Both timers count CPU time. The first stops an endless Loop; the second ends the process.
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    signal.setitimer(signal.ITIMER_PROF, 5)
    try:
        try:
            options = lowbit.SessionOptions(intra_op_num_threads=1, memory_limit=MEMORY_LIMIT)
            lowbit.InferenceSession(model, options).run(None, feeds)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except KeyboardInterrupt:
        return "stopped"
    except lowbit.Error as error:
        # Only the cap on the address space gives these words.
        is_unchecked = str(error).endswith("out of memory") or "could not allocate" in str(error)
        return "passed the memory limit" if is_unchecked else "refused"
    except Exception as error:
        return f"raised {error!r}"
    return "ran"


if __name__ == "__main__":
    cases = pickle.loads(Path(sys.argv[1]).read_bytes())
    size = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")
    resource.setrlimit(resource.RLIMIT_AS, (size + ADDRESS_SPACE,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    for case in cases:
        print(_outcome(*case), flush=True)
