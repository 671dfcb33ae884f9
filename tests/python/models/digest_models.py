"""Small whole models whose outputs must have the same bytes on every back end.

The first axis of each input and output is the batch.
"""

import numpy as np
from building import Net, f32, ints, s8, u8
from onnx import helper

f16 = np.float16
ACTIVATION_SCALE = 0.037


class Layers(Net):
    """Builds in one precision: f64, f32, f16, int8 (QDQ), dynamic, or weight-only "w4" and "w8"."""

    def __init__(self, precision):
        super().__init__()
        self.precision = precision
        self.float = {"f16": f16, "f64": np.float64}.get(precision, f32)

    def real(self, *shape, scale=1.0):
        return (self.values(*shape) * scale).astype(self.float)

    def stored(self, x, zero_point=128, scale=ACTIVATION_SCALE):
        return self.qdq(x, scale, u8(zero_point)) if self.precision == "int8" else x

    def parameters(self, shape, axis):
        """Weights with their outputs along `axis`, which keep the input's size; and a bias."""
        outputs = shape[axis]
        spread = (np.prod(shape) / outputs) ** -0.5
        if self.precision != "int8":
            return self.real(*shape, scale=spread), self.real(outputs, scale=0.1)
        scales = (self.random.uniform(0.9, 1.3, outputs) * spread / 74).astype(f32)
        weights = self.DequantizeLinear(self.values(*shape, dtype=s8), scales, axis=axis)
        return weights, self.quantized_bias(scales * f32(ACTIVATION_SCALE))

    def convolution(self, x, inputs, outputs, kernel, group=1, stride=1):
        parameters = self.parameters((outputs, inputs // group, kernel, kernel), 0)
        return self.Conv(x, *parameters, group=group, pads=[kernel // 2] * 4, strides=[stride] * 2)

    def linear(self, x, inputs, outputs, quantizes_rows=False):
        if self.precision == "dynamic":
            levels, scale, zero_point = self.DynamicQuantizeLinear(x, outputs=3)
            weights = self.values(inputs, outputs, dtype=u8)
            sums = self.MatMulInteger(levels, weights, zero_point, u8(125))
            return self.Mul(self.Cast(sums, to=1), self.Mul(scale, f32(inputs**-0.5 / 74)))
        if self.precision in ("w4", "w8"):
            bits, blocks = int(self.precision[1]), -(-inputs // 32)
            weights = self.values(outputs, blocks, 4 * bits, dtype=u8)
            scales = self.real(outputs * blocks, scale=3 * inputs**-0.5 / 2**bits)
            sizes = {"K": inputs, "N": outputs, "bits": bits, "block_size": 32}
            level = 4 if quantizes_rows else 0
            return self.MatMulNBits(
                x, weights, scales, domain="com.microsoft", accuracy_level=level, **sizes
            )
        weights, _ = self.parameters((inputs, outputs), 1)
        return self.stored(self.Add(self.MatMul(x, weights), self.real(outputs, scale=0.1)))

    def normalization(self, x, width):
        return self.stored(self.LayerNormalization(x, self.real(width), self.real(width)))


def cnn(net):
    x = net.stored(net.input(net.real(2, 3, 13, 14), ["batch", 3, "height", "width"]))
    x = net.stored(net.Relu(net.convolution(x, 3, 48, 3)), 0)
    x = net.stored(net.Add(net.stored(net.convolution(x, 48, 48, 3)), x))
    for group in (12, 6, 3, 48):
        x = net.stored(net.convolution(x, 48, 48, 3, group))
    x = net.stored(net.Relu(net.convolution(x, 48, 75, 1)), 0)
    x = net.stored(net.convolution(x, 75, 75, 3, 75, stride=2))
    features = net.stored(net.convolution(x, 75, 75, 5, 75))
    x = net.stored(net.MaxPool(features, kernel_shape=[2, 2]))
    x = net.stored(net.Flatten(net.stored(net.GlobalAveragePool(x))))
    return features, net.linear(x, 75, 10)


def transformer(net):
    width, tokens = 72, 21
    x = net.stored(net.input(net.real(2, tokens, width), ["batch", tokens, width]))

    def heads(order):
        split = net.Reshape(net.linear(x, width, width), ints(0, 0, 3, -1))
        return net.stored(net.Transpose(net.stored(split), perm=order))

    scores = net.Mul(net.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), net.float(0.2))
    mixed = net.MatMul(net.stored(net.Softmax(scores), 0, 1 / 255), heads([0, 2, 1, 3]))
    mixed = net.Reshape(net.Transpose(net.stored(mixed), perm=[0, 2, 1, 3]), ints(0, 0, -1))
    x = net.normalization(net.Add(x, net.linear(net.stored(mixed), width, width, True)), width)
    hidden = net.stored(net.Gelu(net.linear(x, width, 150, True)), 8)
    x = net.normalization(net.Add(x, net.linear(hidden, 150, width)), width)
    return x, net.linear(net.stored(net.Gather(x, np.int64(0), axis=1)), width, 20)


def odd_values(net):
    """Lines of subnormals, of zeros and of huge values; and ordinary ones with a few odd values."""
    limits = np.finfo(net.float)
    x = net.real(2, 10, 37, scale=3)
    x[:, 0] = net.random.integers(-999, 999, (2, 37)) * limits.smallest_subnormal
    x[:, 1] = np.copysign(0, x[:, 1])
    x[:, 2] = -0.0
    x[:, 3] = net.random.uniform(-1, 1, (2, 37)) * limits.max
    x[:, 4, 5] = x[:, 6, 1] = np.inf
    x[:, 5, 36] = x[:, 6, 20] = -np.inf
    x[:, 7, 0], x[:, 8, 35] = np.nan, -np.nan
    return x


ACTIVATIONS = """Abs Ceil Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log LogSoftmax Neg
    Reciprocal Relu Round Sigmoid Sign Softmax Softplus Sqrt Tanh""".split()  # noqa: SIM905
REDUCTIONS = ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def odd(net):
    raw = net.input(odd_values(net), ["batch", 10, 37])
    other = net.stored(net.input(net.feeds[raw][:, ::-1].copy(), ["batch", 10, 37]))
    x = net.stored(raw)
    # The NaN of an invalid operation is negative on x86 and positive on Arm.
    invalid = net.Div(raw, raw)
    results = [getattr(net, op)(x) for op in ACTIVATIONS]
    results += [getattr(net, op)(x, other) for op in ("Add", "Div", "Max", "Min", "Mul")]
    results += [
        getattr(net, f"Reduce{op}")(x, ints(*axes)) for op in REDUCTIONS for axes in ([1], [2])
    ]
    results += [net.MaxPool(x, kernel_shape=[3]), net.AveragePool(x, kernel_shape=[3])]
    results += [net.Clip(x, net.float(0), net.float(6)), net.normalization(x, 37)]
    results += [net.linear(x, 37, 5), net.Sign(invalid), net.Max(invalid, other)]
    integers = [net.ArgMax(source, axis=2) for source in (x, invalid)]
    integers += [net.Cast(raw, to=to) for to in (2, 6, 7)]
    integers += [net.QuantizeLinear(source, net.float(0.1), s8(3)) for source in (raw, invalid)]
    return *(net.stored(result, 100, 0.05) for result in results), *integers


FUNCTIONS = """Acos Acosh Asin Asinh Atan Atanh Celu Cos Cosh Elu Erf Exp Gelu Log LogSoftmax Mish
    Sigmoid Sin Sinh Softmax Softplus Tan Tanh""".split()  # noqa: SIM905


def functions(net):
    """What a C library would compute, on small, large and odd values."""
    largest = np.finfo(net.float).maxexp - 1
    spans = np.array([1, 1, 3, 3, 10, 10, min(30, largest), largest])[:, None]
    fractions = net.random.uniform(-1, 1, (2, 8, 37))
    spread = np.ldexp(fractions, net.random.integers(-spans, spans, fractions.shape))
    values = np.concatenate([spread.astype(net.float), odd_values(net)], axis=1)
    x = net.input(values, ["batch", 18, 37])
    y = net.input(net.real(2, 18, 37, scale=3), ["batch", 18, 37])
    results = [getattr(net, op)(x) for op in FUNCTIONS]
    results += [net.Pow(net.Abs(x), y), net.Pow(x, net.Round(y)), net.Pow(y, x)]
    results += [net.Pow(x, net.float(1.7)), net.Pow(net.float(10000), y)]
    results += [net.ReduceLogSumExp(y, ints(2)), net.LpPool(y, kernel_shape=[2], p=3)]
    return *results, net.LRN(y, size=3, beta=0.6)


def signals(net):
    """Lengths that take each radix, the pairing of real samples, and the convolution."""
    x = net.input(net.real(2, 600, 1), ["batch", 600, 1])
    code = helper.np_dtype_to_tensor_dtype(np.dtype(net.float))
    results = []
    for window, length in [
        (net.HannWindow, 20),
        (net.HammingWindow, 400),
        (net.BlackmanWindow, 77),
    ]:
        results.append(
            net.STFT(x, np.int64(length // 4), window(np.int64(length), output_datatype=code))
        )
    spectrum = net.DFT(x, onesided=1)
    results += [spectrum, net.DFT(spectrum, inverse=1), net.DFT(spectrum, inverse=1, onesided=1)]
    mel = net.MelWeightMatrix(*ints(40, 600, 16000), f32(0), f32(8000), output_datatype=code)
    return *results, net.MatMul(net.Transpose(spectrum, perm=[0, 2, 1]), mel)


def noise(net):
    """Enough numbers to reach the tail of the normal density."""
    x = net.input(net.real(2, 20_001), ["batch", 20_001])
    results = [
        net.RandomNormalLike(x, seed=1.0, scale=0.3),
        net.RandomUniformLike(x, seed=2.0, low=-3.0),
    ]
    return (
        *results,
        net.Bernoulli(net.Sigmoid(x), seed=3.0),
        net.Multinomial(x, seed=4.0, sample_size=99),
    )


def geometry(net):
    """The rarer operators that compute, and casts to small floats."""
    x = net.input(net.real(2, 6, 7, 7), ["batch", 6, 7, 7])
    offsets = net.input(net.real(2, 36, 5, 5), ["batch", 36, 5, 5])
    matrices = net.input(net.real(2, 2, 3), ["batch", 2, 3])
    labels = net.input(net.random.integers(6, size=(2, 7, 7)), ["batch", 7, 7])
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    return (
        net.DeformConv(x, net.real(4, 6, 3, 3), offsets, offset_group=2),
        net.Col2Im(net.Reshape(offsets, ints(0, 36, 25)), ints(7, 7), ints(3, 3)),
        net.AffineGrid(matrices, net.Shape(x)),
        net.MaxUnpool(*net.MaxPool(x, outputs=2, **window), net.Shape(x), **window),
        net.Det(x),
        net.SoftmaxCrossEntropyLoss(x, labels, net.real(6), reduction="none"),
        *(net.Cast(net.Cast(x, to=code), to=1) for code in (17, 18, 19, 20, 23, 24)),
    )


def ort_layers(net):
    """A decoder's attention over a cache of bytes, or with "dynamic" a quantized LSTM."""
    x = net.input(net.real(2, 30, 80), ["batch", 30, 80])
    if net.precision == "dynamic":
        weights = [net.values(1, depth, 72, dtype=s8) for depth in (80, 18)]
        scales = [np.abs(net.real(1, 72, scale=0.003)), np.zeros((1, 72), s8)] * 2
        inputs = [net.Transpose(x, perm=[1, 0, 2]), *weights, net.real(1, 144), *[""] * 4, *scales]
        y = net.DynamicQuantizeLSTM(*inputs, hidden_size=18, domain="com.microsoft")
        return (net.Transpose(y, perm=[2, 0, 1, 3]),)
    pasts = [net.input(net.values(2, 1, 270, 16, dtype=s8), ["batch", 1, 270, 16]) for _ in "kv"]
    inputs = [x, "", "", *pasts, net.input(np.int32([299, 40]), ["batch"]), np.int32(300)]
    inputs += [net.real(300, 4), net.real(300, 4), "", "", net.real(3), f32([0.02]), f32([0.03])]
    options = {"num_heads": 3, "kv_num_heads": 1, "do_rotary": 1, "kv_cache_bit_width": 8}
    options |= dict.fromkeys(["k_quant_type", "v_quant_type"], "PER_TENSOR")
    return net.GroupQueryAttention(*inputs, outputs=3, domain="com.microsoft", **options)


PRECISIONS = {
    cnn: ["f32", "f16", "int8"],
    transformer: ["f32", "f16", "int8", "dynamic", "w4", "w8"],
    odd: ["f32", "f16", "int8"],
    functions: ["f64", "f32", "f16"],
    signals: ["f64", "f32"],
    noise: ["f64", "f32"],
    geometry: ["f64", "f32"],
    ort_layers: ["f32", "dynamic"],
}


def build_all():
    """Each model and its feeds, by a name such as "cnn.f16"."""
    models = {}
    for build, precisions in PRECISIONS.items():
        for precision in precisions:
            net = Layers(precision)
            models[f"{build.__name__}.{precision}"] = net.model(*build(net)), net.feeds
    return models
