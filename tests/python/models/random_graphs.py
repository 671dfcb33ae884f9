"""Seeded random graphs, with and without Q and DQ nodes.

Each node is evaluated by onnx.reference as it is added, so the next can fit its shape and range.
"""

from typing import NamedTuple

import numpy as np
from building import Net, f32, ints, s8, s64, u8
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator


def evaluate(node, known, opset):
    feeds = {name: known[name] for name in node.input if name}
    results = ReferenceEvaluator(node, opsets={"": opset}).run(None, feeds)
    known.update(zip(node.output, results, strict=True))


class Value(NamedTuple):
    name: str
    shape: tuple
    encoding: tuple | None  # The scale and zero point, if it comes from a DQ node.


class RandomNet(Net):
    """If `exact`, every value is a small multiple of a power of two, so floats never round."""

    def __init__(self, seed, *, exact, quantized):
        super().__init__(seed=seed)
        self.exact, self.known, self.made = exact, {}, []
        self._quantized_share = self.pick([0.5, 0.8, 1]) if quantized else 0
        self._types = self.pick([[u8], [s8], [u8, s8]])
        shape = [self.between(1, 2), self.pick([1, 3, 4, 8]), self.between(1, 5), 4]
        declared = self.pick(["static", ["n", *shape[1:]], ["n", shape[1], "h", "w"], [*"nchw"]])
        self._keep(self.input(self.weights(*shape), declared))
        while len(self.made) < 12:
            x = self.made[-1] if self.chance(0.75) else self.pick(self.made)
            if name := self.pick(EXACT_STEPS if exact else STEPS)(self, x):
                self._keep(name, x.encoding)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return self.pick(range(low, high + 1))

    def chance(self, probability):
        return self.random.random() < probability

    def axis(self, x):
        return self.between(-len(x.shape), len(x.shape) - 1)

    def weights(self, *shape):
        values = self.values(*shape)
        return np.round(values * 4) / 4 if self.exact else values

    def operand(self, x):
        """An earlier value or a constant that broadcasts to `x`."""
        fits = [each for each in self.made if _broadcasts(each.shape, x.shape)]
        if self.chance(0.6):
            return self.pick(fits).name
        shape = [size if self.chance(0.4) else 1 for size in x.shape]
        values = self.weights(*shape[self.between(0, len(shape)) :])
        return self.qdq(values, 1 / 16, self._zero_point()) if x.encoding else values

    def initial_values(self):
        return {each.name: numpy_helper.to_array(each) for each in self.initializers} | self.feeds

    def _array(self, name):
        self.known |= self.initial_values()
        for node in self.nodes:
            if node.output[0] not in self.known:
                evaluate(node, self.known, self.opset)
        return self.known[name]

    def _zero_point(self):
        dtype = self.pick(self._types)
        return dtype(np.iinfo(dtype).min + self.pick([0, 100, 128, 128, 150]))

    def _keep(self, name, inherited=None):
        array = self._array(name)
        largest = float(np.abs(array).max())
        if array.size > 400 or largest > 64:
            return
        # A product of two values of 11 bits, or a sum of many, is still exact.
        unit = 2.0 ** (np.ceil(np.log2(max(largest, 1))) - 11)
        is_too_fine = self.exact and (array % unit).any()
        if not self.chance(self._quantized_share):
            if not is_too_fine:
                self.made.append(Value(name, array.shape, None))
            return
        scale = max(largest, 1) / self.random.uniform(60, 250)  # Some ranges are too narrow.
        scale = f32(2 ** np.round(np.log2(scale)) if self.exact else scale)
        encoding = inherited if inherited and self.chance(0.4) else (scale, self._zero_point())
        self.made.append(Value(self.qdq(name, *encoding), array.shape, encoding))


def _broadcasts(shape, target):
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def _product_weights(net, x, shape, axis):
    """Weights and a bias: mostly integers behind DQ nodes if `x` is, or else floats."""
    if x.encoding and net.chance(0.85):
        weights, scales = net.quantized_weights(*shape, axis=axis)
        return weights, net.quantized_bias(scales * x.encoding[0] * net.pick([1, 1, 0.5]))
    return net.weights(*shape) / 4, net.weights(shape[axis])


def convolution(net, x):
    if len(x.shape) not in (3, 4):
        return None
    channels, rank, kernel = x.shape[1], len(x.shape) - 2, net.pick([1, 3])
    group = net.pick([each for each in (1, 1, 2, channels) if channels % each == 0])
    outputs = net.pick([channels, channels, 2 * group])
    weights, bias = _product_weights(net, x, [outputs, channels // group, *[kernel] * rank], 0)
    window = {"pads": [kernel // 2] * 2 * rank, "strides": [net.pick([1, 1, 1, 2])] * rank}
    return net.Conv(x.name, weights, *[bias][: net.between(0, 1)], group=group, **window)


def dense(net, x):
    weights, bias = _product_weights(net, x, [x.shape[-1], net.pick([x.shape[-1], 5])], 1)
    if len(x.shape) == 2 and net.chance(0.5):
        return net.Gemm(x.name, weights, bias, alpha=net.pick([1.0, 0.5]))
    y = net.MatMul(x.name, weights)
    return net.Add(y, bias) if net.chance(0.5) else y


def product_of_activations(net, x):
    rank = len(x.shape)
    if rank < 2:
        return None
    other = net.pick([each for each in net.made if each.shape == x.shape])
    return net.MatMul(
        x.name, net.Transpose(other.name, perm=[*range(rank - 2), rank - 1, rank - 2])
    )


def arithmetic(net, x):
    operands = [x.name, net.operand(x)][:: net.pick([1, -1])]
    return net.pick([net.Add, net.Add, net.Add, net.Sub, net.Mul, net.Mul, net.Max])(*operands)


def clamp(net, x):
    if net.chance(0.5):
        return net.Relu(x.name)
    return net.Clip(x.name, f32(net.pick([-0.75, 0, 0.25])), f32(net.pick([0.5, 1.25, 6])))


def exact_function(net, x):
    if net.chance(0.5):
        return net.LeakyRelu(x.name, alpha=0.25)
    return net.pick([net.Abs, net.Neg, net.Identity])(x.name)


def pool(net, x):
    if len(x.shape) != 4:
        return None
    if net.chance(0.3):
        return net.GlobalMaxPool(x.name) if net.exact else net.GlobalAveragePool(x.name)
    if net.chance(0.5):
        return net.MaxPool(x.name, kernel_shape=[3, 3], pads=[1] * 4, strides=[1, 2])
    counts_pad = int(net.exact or net.chance(0.5))
    return net.AveragePool(
        x.name, kernel_shape=[2, 2], pads=[1, 1, 0, 0], count_include_pad=counts_pad
    )


def reduction(net, x):
    reduce = net.pick(
        [net.ReduceMax, net.ReduceSum, net.ReduceMin if net.exact else net.ReduceMean]
    )
    return reduce(x.name, ints(net.axis(x)), keepdims=int(len(x.shape) < 3 or net.chance(0.7)))


def reshaping(net, x):
    if net.chance(0.5):
        return net.Transpose(x.name, perm=net.random.permutation(len(x.shape)).tolist())
    size = np.prod(x.shape)
    if others := [
        each for each in net.made if np.prod(each.shape) == size and each.shape != x.shape
    ]:
        return net.Reshape(x.name, net.Shape(net.pick(others).name))
    if len(x.shape) < 4:
        return net.Unsqueeze(x.name, ints(net.axis(x)))
    return net.Reshape(x.name, ints(0, 0, -1)) if net.chance(0.7) else net.Flatten(x.name)


def selection(net, x):
    axis = net.axis(x)
    size = x.shape[axis]
    if net.chance(0.3):
        return net.Gather(x.name, net.random.integers(-size, size, size, s64), axis=axis)
    if size > 1 and net.chance(0.5):
        return net.pick(net.Split(x.name, ints(1, size - 1), axis=axis, outputs=2))
    start, end, step = net.pick([(size // 2, 99, 1), (0, 99, 2), (-1, -99, -1)])
    return net.Slice(x.name, ints(start), ints(end), ints(axis), ints(step))


def enlargement(net, x):
    if net.chance(0.5):
        other = net.pick([each for each in net.made if each.shape == x.shape])
        return net.Concat(x.name, other.name, axis=net.axis(x))
    if len(x.shape) == 4 and net.chance(0.4):
        return net.Resize(x.name, "", f32([1, 1, 2, 1]), mode=net.pick(["nearest", "linear"]))
    mode, fill = net.pick([("constant", 0), ("constant", 0), ("constant", 0.75), ("edge", 0)])
    return net.Pad(x.name, ints(1, net.between(0, 1)), f32(fill), ints(net.axis(x)), mode=mode)


def smooth_function(net, x):
    if net.chance(0.25):
        return net.Mul(x.name, net.Sigmoid(x.name))
    return net.pick([net.Sigmoid, net.Tanh, net.HardSwish, net.Gelu, net.Erf])(x.name)


def normalisation(net, x):
    if net.chance(0.3):
        return net.Softmax(x.name, axis=net.axis(x))
    if len(x.shape) < 2 or net.chance(0.3):
        return net.LayerNormalization(x.name, *net.weights(2, x.shape[-1]), epsilon=0.1)
    scale, shift, mean, deviation = net.weights(4, x.shape[1])
    return net.BatchNormalization(x.name, scale, shift, mean, deviation**2 + f32(0.5))


EXACT_STEPS = [
    *[convolution, arithmetic] * 4,
    *[clamp, reshaping] * 2,
    *[dense, product_of_activations, exact_function, pool, reduction, selection, enlargement],
]
STEPS = [*EXACT_STEPS, *[smooth_function, normalisation] * 2]
