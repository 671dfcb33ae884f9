"""Small TFLite models of one operator each, by name."""

import numpy as np
from tflite_building import RELU, RELU6, SAME, TANH, VALID, Graph, ints, levels, normal

CASES = {}
X = normal(2, 3, 4)
IMAGE = normal(2, 7, 6, 4)
COUNTS = (normal(2, 3, 4) * 20).astype(np.int32)
DIVISORS = ints(3, -2, 7, -5)
WINDOW = {"padding": SAME, "strideH": 2, "strideW": 1}
PRODUCTS = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"
# For real values from -3.2 to 3.2 or so.
ENCODINGS = {np.int8: (0.025, -3), np.uint8: (0.025, 120), np.int16: (1e-4, 0)}


def case(name, *arrays, fed=1, types=None, **details):
    """The first `fed` arrays are inputs, and the others constants. `types` are the outputs'."""

    def build():
        graph = Graph()
        inputs = [graph.input(array) for array in arrays[:fed]]
        out = types and [graph.tensor(dtype) for dtype in types]
        graph.op(name, *inputs, *arrays[fed:], out=out, **details)
        return graph

    CASES[f"{name}-{sum(key.startswith(f'{name}-') for key in CASES)}"] = build


def _elementwise():
    plain = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"
    for name in f"{plain} ROUND SIGN SIN SQUARE TANH ZEROS_LIKE LOG_SOFTMAX".split():
        case(name, X * 4)
    for name in ("LOG", "RSQRT", "SQRT"):
        case(name, abs(X) + 0.1)
    case("LEAKY_RELU", X, options="LeakyRelu", alpha=0.3)
    case("FAKE_QUANT", X, options="FakeQuant", min=-1.1, max=0.7, numBits=5)
    case("POW", abs(X), normal(4), fed=2)
    case("ADD_N", X, X * 2, X * X, fed=3)
    case("ATAN2", np.float32([1, -1, 0, -0.0, 0, 2, -3]), np.float32([2, -2, -1, -1, 0, 0, 1]))
    for is_approximate in (False, True):
        case("GELU", X * 3, options="Gelu", approximate=is_approximate)
    for name in ("Add", "Sub", "Mul", "Div"):
        case(name.upper(), X, normal(3, 1), fed=2, options=name, fusedActivationFunction=RELU6)
        case(name.upper(), COUNTS, DIVISORS, options=name)
    for name in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"):
        case(name, X * 5, normal(4), fed=2)
        case(name, COUNTS, DIVISORS)
    for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        case(name, X.round(), np.float32([0, 1, -1, 0]), types=[bool])
    case("PRELU", IMAGE, normal(1, 1, 4))
    case("LOGICAL_AND", X > 0, normal(4) > 0)
    case("LOGICAL_OR", X > 0, normal(4) > 0)
    case("LOGICAL_NOT", X > 0)
    case("BITWISE_XOR", COUNTS, DIVISORS)
    case("RIGHT_SHIFT", COUNTS, ints(0, 1, 2, 3))
    case("BITCAST", X, types=[np.int32])
    for dtype in (np.int32, np.int64, bool, np.float16):
        case("CAST", X * 9, types=[dtype])
    case("SELECT", np.array([True, False]), X, -X, fed=3, types=[np.float32])
    case("SELECT_V2", X > 0, normal(4), np.float32(7), fed=2, types=[np.float32])


def _windows():
    steps = {"strideH": 2, "strideW": 1, "fusedActivationFunction": RELU}
    for padding in (SAME, VALID):
        window = {"padding": padding, **steps}
        dense = IMAGE, normal(5, 3, 2, 4), normal(5)
        case("CONV_2D", *dense, options="Conv2D", dilationWFactor=2, **window)
        case("CONV_2D", IMAGE, normal(6, 2, 3, 2), normal(6), options="Conv2D", **window)
        deep = IMAGE, normal(1, 2, 3, 8), normal(8)
        case("DEPTHWISE_CONV_2D", *deep, options="DepthwiseConv2D", depthMultiplier=2, **window)
        volume = normal(1, 4, 5, 6, 2), normal(2, 3, 1, 2, 3), normal(3)
        case("CONV_3D", *volume, options="Conv3D", strideD=3, **window)
        for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
            case(name, IMAGE, options="Pool2D", filterHeight=2, filterWidth=3, **window)
            case(name, IMAGE, options="Pool2D", filterHeight=7, filterWidth=6, **window)
    for padding, height, width in [(SAME, 14, 6), (SAME, 13, 6), (VALID, 15, 7), (VALID, 16, 7)]:
        operands = ints(2, height, width, 5), normal(5, 3, 2, 4), IMAGE, normal(5)
        for fed in (0, 3):
            window = {"padding": padding, "types": [np.float32], **steps}
            case("TRANSPOSE_CONV", *operands, fed=fed, options="TransposeConv", **window)
    operands = ints(1, 4, 6, 4, 3), normal(2, 3, 1, 3, 2), normal(1, 2, 3, 4, 2)
    window = {"padding": SAME, "strideD": 2, "strideH": 2, "strideW": 1, "types": [np.float32]}
    case("CONV_3D_TRANSPOSE", *operands, fed=0, options="Conv3D", **window)


def _products():
    for keeps in (False, True):
        details = {"options": "FullyConnected", "keepNumDims": keeps}
        case("FULLY_CONNECTED", X, normal(5, 4), normal(5), fusedActivationFunction=RELU, **details)
        case("FULLY_CONNECTED", X, normal(5, 4), normal(5), fed=3, **details)
    case("FULLY_CONNECTED", X, normal(5, 6), None, options="FullyConnected")
    case("BATCH_MATMUL", X, normal(4, 5), options="BatchMatMul")
    case("BATCH_MATMUL", X, normal(5, 3), options="BatchMatMul", adjX=True, adjY=True)
    case("BATCH_MATMUL", X, normal(3, 1, 5, 4), fed=2, options="BatchMatMul", adjY=True)


def _images():
    for corners, centers in [(False, False), (True, False), (False, True)]:
        for size in (ints(12, 13), ints(3, 4)):
            fields = {"alignCorners": corners, "halfPixelCenters": centers}
            case("RESIZE_BILINEAR", IMAGE, size, options="ResizeBilinear", **fields)
            case("RESIZE_NEAREST_NEIGHBOR", IMAGE, size, options="ResizeNearestNeighbor", **fields)
    margins = ints([0, 1], [2, 0], [1, 3])
    case("PAD", X, margins)
    case("PAD", X, margins, fed=2)
    case("PADV2", X, margins, np.float32(7))
    for mode in (0, 1):
        case("MIRROR_PAD", X, margins, options="MirrorPad", mode=mode)
    case("DEPTH_TO_SPACE", normal(1, 2, 3, 8), options="DepthToSpace", blockSize=2)
    case("SPACE_TO_DEPTH", normal(1, 4, 6, 3), options="SpaceToDepth", blockSize=2)
    case("SPACE_TO_BATCH_ND", IMAGE, ints(2, 3), ints([1, 0], [2, 1]))
    case("SPACE_TO_BATCH_ND", X, ints(2), ints([1, 0]))
    case("BATCH_TO_SPACE_ND", normal(12, 2, 3, 2), ints(2, 3), ints([1, 0], [2, 1]))
    response = {"radius": 1, "bias": 2.0, "alpha": 0.5, "beta": 0.7}
    case("LOCAL_RESPONSE_NORMALIZATION", IMAGE, options="LocalResponseNormalization", **response)


def _shapes():
    case("RESHAPE", X, ints(4, -1))
    case("RESHAPE", X, ints(4, -1), fed=2)
    case("RESHAPE", X, options="Reshape", newShape=[-1, 2])
    case("SQUEEZE", normal(1, 3, 1), options="Squeeze", squeezeDims=[-1])
    case("SQUEEZE", normal(1, 3, 1), options="Squeeze")
    case("EXPAND_DIMS", X, np.int32(-2))
    case("TRANSPOSE", X, ints(2, 0, 1))
    case("CONCATENATION", X, normal(2, 1, 4), options="Concatenation", axis=-2)
    case("PACK", X, -X, options="Pack", valuesCount=2, axis=-1)
    case("UNPACK", X, types=[np.float32] * 3, options="Unpack", num=3, axis=1)
    case("SPLIT", np.int32(-1), X, fed=0, types=[np.float32] * 2, options="Split", numSplits=2)
    parts = {"types": [np.float32] * 3, "options": "SplitV", "numSplits": 3}
    case("SPLIT_V", X, ints(1, -1, 1), np.int32(2), **parts)
    case("TILE", X, ints(1, 2, 3))
    case("BROADCAST_TO", normal(3, 1), ints(2, 3, 4), version=2)
    case("BROADCAST_ARGS", ints(3, 1), ints(2, 1, 4), fed=2)
    case("FILL", ints(2, 3), np.float32(1.5), fed=2, types=[np.float32])
    case("RANGE", np.int32(9), np.int32(1), np.int32(-3), fed=2)
    case("SHAPE", X, types=[np.int32], options="Shape", outType=2)
    case("RANK", X, types=[np.int32])


def _indexing():
    case("SLICE", X, ints(1, 0, 1), ints(1, -1, 2))
    case("SLICE", X, ints(1, 0, 1), ints(1, -1, 2), fed=3)
    for masks in [
        {},
        {"beginMask": 6, "endMask": 5},
        {"shrinkAxisMask": 3},
        {"ellipsisMask": 1, "shrinkAxisMask": 2},
        {"ellipsisMask": 2, "newAxisMask": 1},
        {"newAxisMask": 2, "endMask": 4},
    ]:
        bounds = ints(1, -1, 3), ints(2, 9, 0), ints(1, 1, -2)
        case("STRIDED_SLICE", IMAGE, *bounds, options="StridedSlice", **masks)
        case("STRIDED_SLICE", IMAGE, *bounds, fed=3, options="StridedSlice", **masks)
    case("STRIDED_SLICE", normal(9), ints(2), ints(4), ints(1), options="StridedSlice", offset=True)
    case("REVERSE_V2", X, ints(1))
    case("REVERSE_SEQUENCE", X, ints(4, 1, 2), options="ReverseSequence", seqDim=2, batchDim=1)
    for axis, batches in [(-1, 0), (1, 1), (2, 1)]:
        picks = ints([2, 0], [1, 1])
        case("GATHER", IMAGE, picks, fed=2, options="Gather", axis=axis, batchDims=batches)
    case("GATHER_ND", X, ints([1, 2], [0, 0]), fed=2)
    case("EMBEDDING_LOOKUP", ints(2, 0, 2), normal(3, 4), types=[np.float32])
    hot = ints(0, 2, -1, 5), np.int32(3), np.float32(5), np.float32(-1)
    case("ONE_HOT", *hot, types=[np.float32], options="OneHot", axis=0)
    case("WHERE", X > 0, types=[np.int64])
    case("SCATTER_ND", ints([1], [3], [1]), normal(3, 2), ints(4, 2), fed=2, types=[np.float32])
    sparse = ints([0, 1], [2, 0]), ints(3, 2), normal(2), np.float32(9)
    case("SPARSE_TO_DENSE", *sparse, types=[np.float32], options="SparseToDense")
    case("SEGMENT_SUM", normal(4, 2), ints(0, 0, 1, 2), fed=2)
    for name in ("MAX", "MIN", "PROD", "SUM"):
        for data in (normal(4, 2), COUNTS[0].T):
            case(f"UNSORTED_SEGMENT_{name}", data, ints(2, -1, 0, 2), ints(4), fed=2)
    for update in (normal(1, 2, 4), normal(2, 2, 2), -X):
        case("DYNAMIC_UPDATE_SLICE", X, update, ints(1, 5, 1), fed=3)


def _reductions():
    for keeps in (False, True):
        details = {"options": "Reducer", "keepDims": keeps}
        for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
            case(name, normal(1, 3, 4), ints(0, -1, 2), **details)
        case("SUM", COUNTS, ints(1), fed=2, **details)
        case("REDUCE_ANY", X > 1, ints(1), **details)
        case("REDUCE_ALL", X > -1, ints(1), **details)
    case("CUMSUM", X, np.int32(1), options="Cumsum", exclusive=True, reverse=True)
    case("ARG_MAX", X, np.int32(1), types=[np.int32], options="ArgMax", outputType=2)
    case("ARG_MIN", X, ints(-1), types=[np.int64], options="ArgMin", outputType=4)
    for name in ("ArgMax", "ArgMin"):
        for ties in (COUNTS.astype(np.int8) >> 5, COUNTS.astype(np.uint8) & 0xC0):
            for axis in (1, 2):
                case(
                    f"ARG_{name[3:].upper()}",
                    ties,
                    ints(axis),
                    types=[np.int64],
                    options=name,
                    outputType=4,
                )
    case("TOPK_V2", X, np.int32(2), types=[np.float32, np.int32])
    case("SOFTMAX", X, options="Softmax", beta=0.5)
    case("L2_NORMALIZATION", X * np.float32([[[0]], [[1]]]), options="L2Norm")
    corner = abs(normal(20, 2))
    choice = np.hstack([corner, corner + 1]), normal(20), np.int32(12), *np.float32([0.3, -0.5])
    case("NON_MAX_SUPPRESSION_V4", *choice, fed=2, types=[np.int32] * 2)
    lists = [np.int32, np.float32, np.int32]
    case("NON_MAX_SUPPRESSION_V5", *choice, np.float32(0), fed=2, types=lists)


def activations(graph, dtype, *shape, seed=0):
    return graph.input(levels(dtype, *shape, seed=seed), *ENCODINGS[dtype])


def result(graph, dtype, wider=1.3):
    scale, zero = ENCODINGS[dtype]
    return graph.tensor(dtype, (), scale * wider, zero and zero + 5)


def weights_and_bias(graph, dtype, shape, axis):
    """u8 models have one scale and a zero point, and the others a scale for each channel."""
    is_old = dtype == np.uint8
    scales = np.float32(0.002 if is_old else np.linspace(0.001, 0.003, shape[axis]))
    stored = levels(np.uint8 if is_old else np.int8, *shape)
    weights = graph.constant(stored, scales, 131 if is_old else 0, 0 if is_old else axis)
    units = scales * np.float32(ENCODINGS[dtype][0])
    bias = (normal(shape[axis]) / units).astype(np.int64 if dtype == np.int16 else np.int32)
    return weights, graph.constant(bias, units)


def product(name, dtype):
    graph = Graph()
    x = activations(graph, dtype, 2, 7, 6, 4)
    shape, axis, details = {
        "CONV_2D": ((5, 3, 2, 4), 0, {"options": "Conv2D", **WINDOW}),
        "DEPTHWISE_CONV_2D": ((1, 3, 3, 4), 3, {"options": "DepthwiseConv2D", **WINDOW}),
        "FULLY_CONNECTED": ((5, 24), 0, {"options": "FullyConnected"}),
        "TRANSPOSE_CONV": ((5, 3, 2, 4), 0, {"options": "TransposeConv", **WINDOW}),
    }[name]
    weights, bias = weights_and_bias(graph, dtype, shape, axis)
    inputs = (ints(2, 14, 6, 5), weights, x) if name == "TRANSPOSE_CONV" else (x, weights)
    graph.op(name, *inputs, bias, out=result(graph, dtype), fusedActivationFunction=RELU, **details)
    return graph


def lstm_weights(graph, *, seed=0, coupled=False, peepholes=False, projection=0):
    """The 17 inputs of a layer of 5 cells on 4 features."""
    seeds = iter(range(100 * seed, 100 * seed + 100))

    def gates(*shape, count=4, wanted=True):
        made = [graph.constant(normal(*shape, seed=next(seeds))) for _ in range(count)]
        return [None if not wanted or (coupled and i == 0) else t for i, t in enumerate(made)]

    last = [normal(projection, 5), normal(projection)] if projection else [None, None]
    return [
        *gates(5, 4),
        *gates(5, projection or 5),
        *gates(5, count=3, wanted=peepholes),
        *gates(5),
        *last,
    ]


def states(graph, *sizes):
    return [graph.tensor(shape=(2, size), isVariable=True) for size in sizes]


def _sequence_lstm(*, norms=False, time_major=False, **form):
    graph = Graph()
    x = graph.input(normal(6, 2, 4) if time_major else normal(2, 6, 4))
    inputs = [x, *lstm_weights(graph, **form), *states(graph, form.get("projection", 5), 5)]
    inputs += [normal(5, seed=gate) if norms else None for gate in range(4)]
    fields = {"fusedActivationFunction": TANH, "cellClip": 0.8, "projClip": 1.5}
    options = {"options": "UnidirectionalSequenceLSTM", "timeMajor": time_major}
    graph.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, **options, **fields)
    return graph


def _bidirectional_lstm():
    graph = Graph()
    weights = [*lstm_weights(graph), *lstm_weights(graph, seed=1, peepholes=True)]
    inputs = [graph.input(normal(6, 2, 4)), *weights, *states(graph, 5, 5, 5, 5), *[None] * 9]
    fields = {"fusedActivationFunction": TANH, "mergeOutputs": True}
    graph.op("BIDIRECTIONAL_SEQUENCE_LSTM", *inputs, options="BidirectionalSequenceLSTM", **fields)
    return graph


def _sequence_rnn():
    graph = Graph()
    inputs = graph.input(normal(2, 6, 4)), normal(5, 4), normal(5, 5), normal(5), *states(graph, 5)
    fields = {"options": "SequenceRNN", "fusedActivationFunction": TANH}
    graph.op("UNIDIRECTIONAL_SEQUENCE_RNN", *inputs, **fields)
    return graph


def _spectrum(rows, columns):
    graph = Graph()
    bins = graph.op("RFFT2D", graph.input(X), ints(rows, columns), out=graph.tensor("COMPLEX64"))
    flat = graph.op("RESHAPE", bins, ints(2, -1))
    names = "COMPLEX_ABS", "REAL", "IMAG", "CAST"
    return graph.giving(*(graph.op(name, flat, out=graph.tensor()) for name in names))


for _add in (_elementwise, _windows, _products, _images, _shapes, _indexing, _reductions):
    _add()
CASES |= {
    "lstm": _sequence_lstm,
    "lstm-time-major": lambda: _sequence_lstm(time_major=True),
    "lstm-coupled": lambda: _sequence_lstm(coupled=True, peepholes=True),
    "lstm-projected": lambda: _sequence_lstm(projection=3, norms=True),
    "lstm-bidirectional": _bidirectional_lstm,
    "rnn": _sequence_rnn,
    "spectrum-of-a-row": lambda: _spectrum(1, 8),
    "spectrum-of-a-plane": lambda: _spectrum(4, 2),
}
