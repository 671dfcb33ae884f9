import gc
import pickle
import weakref

import numpy as np
import pytest
from foreign_arrays import OnlyDLPack
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import lowbit
from lowbit import QuantizedTensor, QuantParams

SHAPE = (3, 4, 5)
PARAMS = [
    QuantParams.per_tensor(0.25, 3),
    QuantParams.per_channel([0.1, 0.2, 0.3, 0.4], [0, 1, 2, 3], 1),
    QuantParams.per_block(np.linspace(0.1, 0.5, 36), np.arange(36) % 7, 2, 2),
]


def example(params, dtype=np.int8):
    x = np.random.default_rng(1).uniform(-2, 2, SHAPE).astype(np.float32)
    return lowbit.quantize(x, dtype, params)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(PARAMS), st.sampled_from(["int8", "int4"]), basic_indices(SHAPE))
def test_indexing_agrees_with_numpy(params, dtype, key):
    q = example(params, dtype)
    try:
        view = q[key]
    except lowbit.InvalidArgumentError as error:
        assert params.granularity == "per_block"
        assert "must start at a block's edge" in str(error)
        return
    np.testing.assert_array_equal(view.int_repr(), q.int_repr()[key], strict=True)
    np.testing.assert_array_equal(view.dequantize(), q.dequantize()[key], strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint4"])
@pytest.mark.parametrize("params", PARAMS)
def test_views_and_copies_keep_the_values(params, dtype):
    q = example(params, dtype)
    values = q.dequantize()
    np.testing.assert_array_equal(q.permute(2, 0, 1).dequantize(), values.transpose(2, 0, 1))
    np.testing.assert_array_equal(q.reshape((3, 1, -1, 5)).dequantize(), values[:, None])
    np.testing.assert_array_equal(q[1:, ::-2, 2:].copy().dequantize(), values[1:, ::-2, 2:])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(q[1])).dequantize(), values[1])
    assert [element.item() for element in q[2, -1]] == values[2, -1].tolist()


def test_views_that_no_parameters_describe_are_refused():
    with pytest.raises(lowbit.InvalidArgumentError, match="would split or merge axis 1"):
        example(PARAMS[1]).reshape(12, 5)
    with pytest.raises(lowbit.InvalidArgumentError, match="no single scale"):
        _ = example(PARAMS[1]).scale
    with pytest.raises(TypeError, match="dequantize"):
        np.asarray(example(PARAMS[0]))


@pytest.mark.parametrize("key", [3, -4, (0, 0, 0, 0), None, True, [0, 1], (..., ...)])
def test_bad_indices(key):
    with pytest.raises(IndexError):
        example(PARAMS[0])[key]


@pytest.mark.parametrize("export", [np.asarray, OnlyDLPack])
def test_wrapping_shares_memory_until_the_last_view_dies(export):
    integers = np.zeros(SHAPE, np.uint8)
    alive = weakref.ref(integers)
    q = QuantizedTensor(export(integers), PARAMS[1])
    integers[2, 3, 4] = 13
    assert q[2, 3, 4].item() == 4
    view = np.from_dlpack(q[2].int_repr())
    assert np.shares_memory(view, integers)
    del integers, q
    gc.collect()
    assert alive() is not None
    del view
    assert alive() is None


def test_filling_in_place_leaves_the_rest():
    q = QuantizedTensor.empty((3, 3), "int4", QuantParams.per_tensor(0.5, 0))
    q.assign(np.full((3, 3), -4, np.float32))
    q[0].assign([0.5, 1, 1.5])
    q[1:, 2].assign(lowbit.quantize_per_tensor([3, 9], 1, 0, np.uint8))
    assert q.int_repr().tolist() == [[1, 2, 3], [-8, -8, 6], [-8, -8, 7]]
    out = np.zeros((3, 6), np.float16)
    q.dequantize(out=out[:, ::2])
    assert out[0].tolist() == [0.5, 0, 1, 0, 1.5, 0]


def test_read_only_data_is_never_written():
    integers = np.frombuffer(bytes(4), np.uint8)
    q = QuantizedTensor(integers, PARAMS[0])
    assert not q[1:].int_repr().flags.writeable
    with pytest.raises(lowbit.InvalidArgumentError, match="writable"):
        q.reshape(2, 2).assign([[1, 2], [3, 4]])
    for out in [np.frombuffer(bytes(16), np.float32), np.zeros(4, ">f4"), [0.0] * 4]:
        with pytest.raises(lowbit.InvalidArgumentError, match="writable"):
            q.dequantize(out=out)


def test_packed_bytes_hold_the_first_element_in_the_low_half():
    data = np.array([0x21, 0xF8, 0x07], np.uint8)
    q = QuantizedTensor.from_packed(data, [5], "int4", QuantParams.per_tensor(2, 1))
    assert q.int_repr().tolist() == [1, 2, -8, -1, 7]
    assert np.shares_memory(q.packed(), data)
    assert q[1:4].packed().tolist() == [0x82, 0x0F]
    with pytest.raises(lowbit.InvalidArgumentError, match="packs into 4 bytes"):
        QuantizedTensor.from_packed(data, [7], "int4", q.params)


@pytest.mark.parametrize("view", [slice(a, b, c) for a in range(5) for b, c in [(10, 1), (0, -2)]])
def test_a_view_of_two_bits_leaves_its_neighbours_alone(view):
    levels = np.resize([1, -1, -2], 13)
    q = lowbit.quantize(levels.astype(np.float32), "int2", QuantParams.per_tensor(1, 0))
    assert q.packed()[0] == 0b01_10_11_01
    assert q[view].int_repr().tolist() == levels[view].tolist()
    levels[view] = -1 - levels[view]
    q[view].assign(levels[view].astype(np.float32))
    assert q.int_repr().tolist() == levels.tolist()
