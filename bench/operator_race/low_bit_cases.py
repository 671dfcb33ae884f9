"""The cases of bench/low_bit_operators.py. Each yields the libraries' calls for a thread count.

The peers are imported late, since they must see the settings of `environment`.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

import lowbit

from .cases import Call, aligned

TABLE_ROWS = 1_000_000
BAGS = 1024
WIDTH = 4096
# With more rows, one call of PyTorch's two f32 products would take seconds.
MOST_SLOW_ROWS = 16


def _pytorch_call(run: Callable) -> Call:
    return Call("PyTorch", run, lambda: run().float().numpy())


@dataclass(frozen=True)
class Bags:
    bits: int
    columns: int
    look_ups: int
    target = 1.1
    tolerance = 1e-5

    def __str__(self) -> str:
        return f"bags of {self.look_ups} rows of {self.columns} in {self.bits} bits"

    @cached_property
    def table(self) -> np.ndarray:
        """Both libraries read this memory. Equal rows are no quicker to fetch than others."""
        floats = np.random.default_rng(0).standard_normal((10_000, self.columns), np.float32)
        return aligned(
            np.tile(lowbit.pack_embeddings(floats, self.bits), (TABLE_ROWS // 10_000, 1))
        )

    @cached_property
    def batches(self) -> np.ndarray:
        """Calls take turns with these, so that they do not find their rows in the cache."""
        count = BAGS * self.look_ups
        return np.random.default_rng(1).integers(0, TABLE_ROWS, (2 * TABLE_ROWS // count, count))

    def expected(self) -> np.ndarray:
        rows = lowbit.unpack_embeddings(self.table[self.batches[0]], self.bits)
        return rows.reshape(BAGS, self.look_ups, -1).sum(1, np.float64)

    def calls(self, threads: int) -> Iterator[Call]:
        import torch

        def in_turns(library: str, run: Callable, batches: list) -> Call:
            turns = itertools.cycle(batches)
            return Call(library, lambda: run(next(turns)), lambda: np.asarray(run(batches[0])))

        offsets = np.arange(BAGS) * self.look_ups
        bag = lowbit.EmbeddingBag(self.table, bits=self.bits)
        ours = partial(bag, offsets=offsets, pool=lowbit.ThreadPool(threads))
        yield in_turns("lowbit", ours, list(self.batches))
        name = "byte" if self.bits == 8 else f"{self.bits}bit"
        add = getattr(torch.ops.quantized, f"embedding_bag_{name}_rowwise_offsets")
        table, starts = torch.from_numpy(self.table), torch.from_numpy(offsets)
        yield in_turns(
            "FBGEMM", lambda x: add(table, x, starts), list(torch.from_numpy(self.batches))
        )


@dataclass(frozen=True)
class Product:
    rows: int
    block: int
    target = 1.3
    # Rounding the input to 8 bits, or to bf16, costs about 1% of a result's size.
    tolerance = 0.02

    def __str__(self) -> str:
        grain = "per channel" if self.block == WIDTH else f"in blocks of {self.block}"
        return f"{self.rows} x {WIDTH} x {WIDTH}, 4 bits {grain}"

    @cached_property
    def operands(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The input, the levels as [outputs, inputs], and scales that f16 and bf16 both hold."""
        random = np.random.default_rng(0)
        scales = random.integers(64, 128, (WIDTH, WIDTH // self.block)) / 2**14
        x = aligned(random.standard_normal((self.rows, WIDTH), np.float32))
        return x, random.integers(-8, 8, (WIDTH, WIDTH), np.int8), scales.astype(np.float32)

    def expected(self) -> np.ndarray:
        """Of the first rows."""
        x, levels, scales = self.operands
        return np.einsum(
            "mk,nk->mn", x[:2], levels * scales.repeat(self.block, 1), dtype=np.float64
        )

    def calls(self, threads: int) -> Iterator[Call]:
        from .with_xnnpack import Op, Value, call, schema

        x, levels, scales = self.operands
        y = aligned(np.zeros((self.rows, WIDTH), np.float32))
        if self.block == WIDTH:
            params = lowbit.QuantParams.per_channel(scales[:, 0], 0, 0)
            constants = [Value(levels, scales[:, 0], is_4_bit=True)]
        else:
            params = lowbit.QuantParams.per_block(scales, 0, 1, self.block)
            constants = [
                Value(levels, is_4_bit=True, block_size=self.block),
                Value(scales.astype(np.float16)),
            ]
        weights = lowbit.QuantizedTensor.from_packed(
            constants[0].stored(), levels.shape, "int4", params
        )
        plan = lowbit.MatMul(weights, transposed=True).reshape(x.shape)
        run = partial(plan.run, x, y, pool=lowbit.ThreadPool(threads))
        yield Call("lowbit", run, lambda: run() or y)
        yield call(
            Op.FULLY_CONNECTED,
            Value(x),
            [*constants, Value(y[0] * 0)],
            Value(y),
            schema.FullyConnectedOptionsT(),
            threads,
        )
        yield from self._pytorch_calls

    @cached_property
    def _pytorch_calls(self) -> list[Call]:
        import torch

        aten = torch.ops.aten
        x, levels, scales = map(torch.from_numpy, self.operands)
        raised, is_quick = (levels + 8).to(torch.uint8), self.rows <= MOST_SLOW_ROWS
        # Its blocks have at most 256 weights.
        block = min(self.block, 256)
        packed = aten._convert_weight_to_int4pack_for_cpu(raised.int(), 1)
        each = scales.repeat_interleave(self.block // block, 1).T
        params = torch.stack([each, torch.zeros_like(each)], -1).contiguous()
        runs = [
            partial(aten._weight_int4pack_mm_for_cpu, x.to(dtype), packed, block, params.to(dtype))
            for dtype in [torch.bfloat16, torch.float32][: 1 + is_quick]
        ]
        if is_quick:
            sizes = self.block, WIDTH, WIDTH
            nibbles = raised[:, 0::2] | raised[:, 1::2] << 4
            dynamic = aten._dyn_quant_pack_4bit_weight(nibbles, scales, None, *sizes)
            runs.append(partial(aten._dyn_quant_matmul_4bit, x, dynamic, *sizes))
        return [_pytorch_call(run) for run in runs]


def all_cases() -> dict[str, Bags | Product]:
    bags = itertools.starmap(Bags, itertools.product([8, 4], [64, 128], [20, 100]))
    products = (Product(rows, block) for block in (WIDTH, 128, 32) for rows in (1, 16, 512))
    return {str(case): case for case in (*bags, *products)}
