"""Embedding bags, against float64 and PyTorch."""

import itertools

import numpy as np
import pytest

import lowbit

FORMATS = [np.float32, np.float16, 8, 4, 2]
MODES = {"sum": np.sum, "mean": np.mean, "max": np.max}


def fused_values(packed, bits):
    """Reads the rows by FBGEMM's description of them."""
    kind = np.dtype(np.float32 if bits == 8 else np.float16)
    levels, params = np.split(packed, [-2 * kind.itemsize], 1)
    scale, bias = params.copy().view(kind).astype(np.float64).T[..., None]
    fields = levels[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1
    return fields.reshape(len(packed), -1) * scale + bias


def table_of(random, kind, rows=50, columns=36):
    """The table, its options and its values."""
    floats = random.normal(size=(rows, columns)).astype(np.float32)
    if not isinstance(kind, int):
        return floats.astype(kind), {}, floats.astype(kind).astype(np.float64)
    packed = lowbit.pack_embeddings(floats, kind)
    return packed, {"bits": kind}, fused_values(packed, kind)


def bags_of(random, rows=50, count=40):
    lengths = random.integers(0, 70, count)
    lengths[[0, 7, -1]] = 0
    bounds = np.append(0, lengths.cumsum())
    return random.integers(0, rows, bounds[-1]), bounds


def expected_bags(rows, bounds, mode, kept=None):
    kept = np.ones(len(rows), bool) if kept is None else kept
    bags = (rows[a:b][kept[a:b]] for a, b in itertools.pairwise(bounds))
    return np.array([MODES[mode](x, 0) if len(x) else np.zeros(rows.shape[1]) for x in bags])


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=2e-5)


@pytest.mark.parametrize("columns", [4, 12, 36, 64, 252])
@pytest.mark.parametrize("kind", FORMATS)
def test_modes_and_weights(kind, columns):
    random = np.random.default_rng(1)
    table, options, values = table_of(random, kind, columns=columns)
    indices, bounds = bags_of(random)
    for mode in MODES:
        bag = lowbit.EmbeddingBag(table, mode, **options)
        y = bag(indices, bounds[:-1])
        assert_near(y, expected_bags(values[indices], bounds, mode))
        with_last = lowbit.EmbeddingBag(table, mode, include_last_offset=True, **options)
        narrow = indices.astype(np.int32), bounds.astype(np.int32)
        np.testing.assert_array_equal(with_last(*narrow, pool=lowbit.ThreadPool(3)), y)
    weights = random.normal(size=len(indices)).astype(np.float32)
    y = lowbit.EmbeddingBag(table, **options)(indices, bounds[:-1], weights)
    assert_near(y, expected_bags(values[indices] * weights[:, None], bounds, "sum"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", FORMATS)
def test_padding_and_pruned_rows(kind, mode):
    random = np.random.default_rng(2)
    table, options, values = table_of(random, kind, rows=4)
    indices, bounds = bags_of(random, rows=4)
    indices[: bounds[2]] = 3
    y = lowbit.EmbeddingBag(table, mode, padding_index=-1, **options)(indices, bounds[:-1])
    assert_near(y, expected_bags(values[indices], bounds, mode, indices != 3))

    remapping = np.array([2, -1, 0, 3, -1, 1, 0], np.int32)
    indices = random.integers(0, 7, len(indices))
    rows = np.vstack([values, np.zeros(36)])[remapping[indices]]
    bag = lowbit.EmbeddingBag(table, mode, remapping=remapping, padding_index=6, **options)
    assert_near(bag(indices, bounds[:-1]), expected_bags(rows, bounds, mode, indices != 6))


def test_rows_of_indices_strides_and_half_output():
    random = np.random.default_rng(3)
    wide = random.normal(size=(50, 60)).astype(np.float32)
    table, indices = wide[::-1, 5:41], random.integers(0, 50, (9, 6, 2)).T
    weights = random.normal(size=indices.shape).astype(np.float16)
    expected = (table[indices].astype(np.float64) * weights[..., None]).sum(2)
    y = lowbit.EmbeddingBag(table)(indices, weights=weights)
    assert_near(y, expected)
    results = np.full((6, 50), 7, np.float16)
    lowbit.EmbeddingBag(table, output=np.float16)(
        indices[0], None, weights[0], out=results[:, 3:39]
    )
    np.testing.assert_array_equal(results[:, 3:39], y[0].astype(np.float16))
    assert (np.delete(results, np.s_[3:39], 1) == 7).all()


def test_bags_of_thousands_of_rows():
    random = np.random.default_rng(7)
    table = random.integers(-9, 10, (50, 150)).astype(np.float16)
    bounds = np.array([0, 511, 1023, 1536, 1537, 4000])
    indices, weights = random.integers(0, 50, 4000), random.integers(-3, 4, 4000).astype(np.float32)
    y = lowbit.EmbeddingBag(table, padding_index=3)(indices, bounds[:-1], weights)
    rows = table[indices] * weights[:, None]
    np.testing.assert_array_equal(y, expected_bags(rows, bounds, "sum", indices != 3))


def test_empty_inputs():
    bag = lowbit.EmbeddingBag(np.ones((3, 2), np.float32), "mean")
    assert bag([], []).shape == (0, 2)
    assert bag([], [0, 0]).tolist() == bag([[], []]).tolist() == [[0, 0], [0, 0]]


def test_a_mapped_table_is_read_in_place(tmp_path):
    path = tmp_path / "table.npy"
    np.save(path, lowbit.pack_embeddings([[0, 255], [0, 510]], 8))
    bag = lowbit.EmbeddingBag(np.load(path, mmap_mode="r"), bits=8)
    assert bag([[0, 1]]).tolist() == [[0, 765]]
    np.load(path, mmap_mode="r+")[0, 0] = 9
    assert bag([[0, 1]]).tolist() == [[9, 765]]


@pytest.mark.parametrize("bits", [8, 4, 2])
def test_packing_rounds_to_the_nearest_level(bits):
    floats = np.random.default_rng(4).normal(size=(30, 20)).astype(np.float32)
    packed = lowbit.pack_embeddings(floats, bits)
    values = lowbit.unpack_embeddings(packed, bits)
    np.testing.assert_array_equal(values, fused_values(packed, bits).astype(np.float32))
    steps = np.ptp(floats, 1, keepdims=True) / (2**bits - 1)
    assert (np.abs(values - floats) <= 0.501 * steps).all()


def test_errors_name_their_cause():
    floats = np.ones((5, 4), np.float32)
    bag, make, pack = lowbit.EmbeddingBag(floats), lowbit.EmbeddingBag, lowbit.pack_embeddings
    for call, message in [
        (lambda: bag([0, 5], [0]), "the index 5 at position 1 is out of range for 5 rows"),
        (lambda: bag([[0], [-1]]), "the index -1 at position 1"),
        (lambda: bag([[2**62]]), f"the index {2**62}"),
        (lambda: bag([0, 1], [1]), "the first offset is 1"),
        (lambda: bag([0, 1], [0, 2, 1]), "1 at position 2 follows 2"),
        (lambda: bag([0, 1], [0, 3]), "the offset 3 at position 1 is beyond the 2 indices"),
        (lambda: bag([0, 1]), "need offsets"),
        (lambda: bag([[0, 1]], [0]), "both must be vectors"),
        (lambda: bag([0, 1], [0], [1.0]), r"the weights have shape \[1\]"),
        (lambda: bag(np.zeros((1, 1), np.uint8)), "the indices is u8"),
        (lambda: bag([[0]], out=floats[:1]), "the output overlaps the table"),
        (lambda: bag([[0]], out=np.empty((2, 4), np.float32)), r"must be f32 \[1, 4\]"),
        (lambda: make(floats, "mean")([[0]], None, [[1.0]]), "weights need the mode sum"),
        (lambda: make(floats, include_last_offset=True)([], []), "must include the last"),
        (lambda: make(floats, remapping=[0, 5])([[1]]), "takes the index 1 to row 5"),
        (lambda: make(floats, remapping=[0, 1])([[2]]), "out of range for 2 rows"),
        (lambda: make(floats, padding_index=5), "the padding index 5"),
        (lambda: make(floats, "min"), "the mode must be one of"),
        (lambda: make(floats.T), "each row must be contiguous"),
        (lambda: make(floats, bits=4), "bits is only for fused rows"),
        (lambda: make(pack(floats, 4)), "bits must say"),
        (lambda: make(pack(floats, 4), bits=8), "have 6 bytes, but their scale and bias take 8"),
        (lambda: pack(floats, 3), "bits is 3"),
        (lambda: pack(floats[:, :3], 4), "a multiple of 2"),
        (lambda: pack([[1, 2], [1, np.nan]], 8), "row 1 has a value that is not finite"),
        (lambda: pack([[-1e5, 2]], 4), "too large for its f16"),
    ]:
        with pytest.raises(lowbit.InvalidArgumentError, match=message):
            call()


@pytest.mark.pytorch
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_bytes_and_sums_are_those_of_pytorch(bits):
    torch = pytest.importorskip("torch")
    name = "embedding_bag_" + ("byte" if bits == 8 else f"{bits}bit")
    prepack, add = (
        getattr(torch.ops.quantized, f"{name}_{x}") for x in ("prepack", "rowwise_offsets")
    )
    random = np.random.default_rng(5)
    for columns, dtype in itertools.product([4, 36, 128], [np.float32, np.float16]):
        sizes = 10.0 ** random.uniform(-9, 3, (2000, 1))
        floats = random.normal(size=(2000, columns)) * sizes + random.choice([0, 1], (2000, 1))
        floats[:3] = [[0], [1 / 3], [-7]]
        floats[3] = np.arange(columns) / 2
        floats = floats.astype(dtype) + dtype(0)  # Which of two zeros is the least is left open.
        np.testing.assert_array_equal(
            lowbit.pack_embeddings(floats, bits), prepack(torch.from_numpy(floats))
        )

    table = prepack(torch.from_numpy(random.normal(size=(50, 64)).astype(np.float32)))
    indices, bounds = map(torch.from_numpy, bags_of(random, rows=80))
    weights = torch.from_numpy(random.normal(size=len(indices)).astype(np.float32))
    remapping = torch.from_numpy(random.integers(-1, 50, 80).astype(np.int32))
    bag = lowbit.EmbeddingBag(table, bits=bits, include_last_offset=True, remapping=remapping)
    assert_near(
        bag(indices, bounds, weights),
        add(table, indices, bounds, False, 0, True, weights, remapping, True),
    )


@pytest.mark.pytorch
@pytest.mark.parametrize("mode", MODES)
def test_padding_is_that_of_pytorch(mode):
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(6)
    table = torch.from_numpy(table_of(random, np.float32, rows=5)[0])
    indices, bounds = map(torch.from_numpy, bags_of(random, rows=5))
    expected = torch.nn.functional.embedding_bag(
        indices, table, bounds[:-1], mode=mode, padding_idx=2
    )
    assert_near(lowbit.EmbeddingBag(table, mode, padding_index=2)(indices, bounds[:-1]), expected)
