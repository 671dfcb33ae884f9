from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lowbit
from lowbit import Encoding


def whole_numbers(shape, dtype=np.float32, seed=1):
    """Small enough that float sums are exact in any order."""
    return np.random.default_rng(seed).integers(-8, 8, shape).astype(dtype)


@pytest.mark.parametrize("function", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("axes", [None, 1, (0, -1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_float_reductions_of_a_view(function, axes, dtype):
    x = whole_numbers((8, 2, 8), dtype).transpose(2, 0, 1)[::2]
    result = lowbit.Reduction(function, axes, keep_dims=True, input=dtype)(x)
    np.testing.assert_array_equal(result, getattr(x, function)(axes, keepdims=True), strict=True)


def test_a_quantized_reduction_gives_a_quantized_tensor():
    x = whole_numbers((5, 7))
    q = lowbit.quantize_per_tensor(x, 0.5, 100, np.uint8)
    total = lowbit.Reduction(
        "sum", -1, input=Encoding(np.uint8, 0.5, 100), output=Encoding(np.int8, 1, -3)
    )
    for operand in [q, q.int_repr()]:
        result = total(operand, pool=lowbit.ThreadPool(2))
        assert (result.dtype, result.scale, result.zero_point) == (np.int8, 1, -3)
        np.testing.assert_array_equal(result.dequantize(), x.sum(-1))
    with pytest.raises(lowbit.InvalidArgumentError, match=r"Reduction: the input has scale 0\.25"):
        total(lowbit.quantize_per_tensor(x, 0.25, 100, np.uint8))


def test_threads_share_an_operator_across_shapes():
    total = lowbit.Reduction("sum", 0)
    inputs = [whole_numbers((300 + i % 3, 200), seed=i) for i in range(60)]
    with ThreadPoolExecutor(4) as threads:
        for x, result in zip(inputs, threads.map(total, inputs), strict=True):
            np.testing.assert_array_equal(result, x.sum(0))


def test_a_plan_writes_into_the_callers_memory():
    x = whole_numbers((70000, 3))
    plan = lowbit.Reduction("sum", 0).reshape(x.shape)
    pool = lowbit.ThreadPool(2)
    out = np.empty(plan.output_shape, plan.output_dtype)
    size, alignment = plan.workspace_size(pool), plan.workspace_alignment
    memory = np.empty(size + alignment, np.uint8)
    workspace = memory[-memory.ctypes.data % alignment :][:size]
    for scratch in [workspace, None]:
        out[:] = np.nan
        plan.run(x, out, scratch, pool=pool)
        np.testing.assert_array_equal(out, x.sum(0))
    np.testing.assert_array_equal(plan(x), out)
    assert plan.kernel.endswith(lowbit.cpu_info().isa)
    with pytest.raises(lowbit.InvalidArgumentError, match=f"but {size} are needed"):
        plan.run(x, out, workspace[:-1], pool=pool)
    out.flags.writeable = False
    with pytest.raises(lowbit.InvalidArgumentError, match="writable"):
        plan.run(x, out)


def test_channel_affine_in_place_between_gaps():
    memory = whole_numbers((6, 5))
    expected = memory.copy()
    expected[:, :3] = np.clip(memory[:, :3] * [2, -1, 0.5] + [1, 0, 3], -4, 6)
    affine = lowbit.ChannelAffine([2, -1, 0.5], [1, 0, 3], min=-4, max=6)
    np.testing.assert_array_equal(affine(memory[:, :3]), expected[:, :3])
    affine.run(memory[:, :3], memory[:, :3])
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lowbit.Reduction("product"), "must be one of"),
        (lambda: lowbit.Reduction("sum", []), "axes is empty"),
        (lambda: lowbit.Reduction("sum", [1, -1]).reshape([2, 3]), "repeated|twice"),
        (lambda: lowbit.Reduction("sum").reshape([2, -3]), "negative dimension"),
        (lambda: lowbit.Reduction("sum")(np.zeros(3)), "the input is f64, but must be f32"),
        (lambda: lowbit.Reduction("sum", input=Encoding("uint8", 0)), "scale of the input is 0"),
        (lambda: lowbit.Reduction("sum", input=Encoding("int8", 1, 0.5)), "must be an integer"),
        (lambda: lowbit.ThreadPool(-1), "-1"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(lowbit.InvalidArgumentError, match=message):
        call()
