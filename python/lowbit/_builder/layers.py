"""Matrix products, reductions, normalisations, attention and recurrent layers."""

from typing import Literal, Unpack

from .._arguments import integer, integers, number
from .calls import Calls
from .options import Result, Sizes, result_of
from .value import Input, Value


class Layers(Calls):
    def matmul(
        self,
        a: Input,
        b: Input,
        bias: Input | None = None,
        *,
        transposed: bool = False,
        quantize_input: bool = True,
        **result: Unpack[Result],
    ) -> Value:
        """NumPy's `matmul`. With `transposed`, the last two axes of `b` are swapped first.

        A constant matrix of 8, 4 or 2 bits stays so. The rows of a float `a` are then quantized as
        they run, unless `quantize_input` is false.
        """
        flags = {"transposed": bool(transposed), "quantize_input": bool(quantize_input)}
        return self._one("matmul", [a, b, bias], **flags, **result_of(result))

    def einsum(self, equation: str, *operands: Input) -> Value:
        """NumPy's `einsum`."""
        return self._one("einsum", operands, equation=equation)

    def embedding_bag(
        self,
        table: Input,
        indices: Input,
        offsets: Input | None = None,
        weights: Input | None = None,
        *,
        mode: Literal["sum", "mean", "max"] = "sum",
        bits: int | None = None,
        include_last_offset: bool = False,
        padding_index: int | None = None,
    ) -> Value:
        """As `lowbit.EmbeddingBag`, into float32. The table may also be a `QuantizedTensor`.

        To use a large one in place, give `constant(table, borrow=True)`.
        """
        return self._one(
            "embedding_bag",
            [table, indices, offsets, weights],
            mode=mode,
            bits=0 if bits is None else integer(bits, "bits", bits=32),
            include_last_offset=bool(include_last_offset),
            padding_index=None if padding_index is None else integer(padding_index, "the padding"),
        )

    def reduce(
        self,
        function: Literal["sum", "mean", "min", "max"],
        x: Input,
        axes: Sizes = (),
        *,
        keep_dims: bool = False,
        **result: Unpack[Result],
    ) -> Value:
        """Over `axes`, or over all. The mean over an image's spatial axes is a global pool."""
        return self._one(
            "reduce",
            [x],
            function=function,
            axes=integers(axes, "axes"),
            keep_dims=bool(keep_dims),
            **result_of(result),
        )

    def arg_max(self, x: Input, axis: int = -1, *, smallest: bool = False) -> Value:
        """The int64 index of the first extreme. The result lacks the axis."""
        return self._one("arg_max", [x], axis=integer(axis, "the axis"), smallest=bool(smallest))

    def top_k(self, x: Input, k: int, axis: int = -1, *, smallest: bool = False) -> list[Value]:
        """The sorted values, and their int64 indices."""
        k, axis = integer(k, "k"), integer(axis, "the axis")
        return self._call("top_k", [x], k=k, axis=axis, smallest=bool(smallest))

    def softmax(
        self, x: Input, axis: int = -1, *, log: bool = False, **result: Unpack[Result]
    ) -> Value:
        """Or with `log`, its logarithm."""
        axis = integer(axis, "the axis")
        return self._one("softmax", [x], axis=axis, log=bool(log), **result_of(result))

    def layer_norm(
        self,
        x: Input,
        scale: Input | None = None,
        bias: Input | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        """Over as many last axes as `scale` has, or else over one."""
        return self._one("layer_norm", [x, scale, bias], epsilon=number(epsilon, "epsilon"))

    def rms_norm(
        self,
        x: Input,
        scale: Input | None = None,
        bias: Input | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        """As `layer_norm`, with no mean subtracted."""
        return self._one("rms_norm", [x, scale, bias], epsilon=number(epsilon, "epsilon"))

    def group_norm(
        self,
        x: Input,
        groups: int,
        scale: Input | None = None,
        bias: Input | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        """With a group for each channel, this is instance normalisation."""
        groups, epsilon = integer(groups, "groups"), number(epsilon, "epsilon")
        return self._one("group_norm", [x, scale, bias], groups=groups, epsilon=epsilon)

    def batch_norm(
        self,
        x: Input,
        mean: Input,
        variance: Input,
        scale: Input | None = None,
        bias: Input | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        """With fixed statistics for each channel of the last axis."""
        operands = [x, scale, bias, mean, variance]
        return self._one("batch_norm", operands, epsilon=number(epsilon, "epsilon"))

    def attention(
        self,
        queries: Input,
        keys: Input,
        values: Input,
        mask: Input | None = None,
        *,
        heads: int = 0,
        key_heads: int = 0,
        causal: bool = False,
        window: int = 0,
        scale: float | None = None,
        softcap: float = 0,
    ) -> Value:
        """Of [batch, heads, time, size], or with `heads` of [batch, time, heads * size].

        `mask` is floats to add to the scores, or booleans that are true for what is seen. `causal`
        queries are the last positions among the keys, and see `window` of them if that is not 0.
        """
        return self._one(
            "attention",
            [queries, keys, values, mask],
            heads=integer(heads, "heads"),
            key_heads=integer(key_heads, "key_heads"),
            causal=bool(causal),
            window=integer(window, "window"),
            scale=None if scale is None else number(scale, "scale"),
            softcap=number(softcap, "softcap"),
        )

    def rotary(
        self,
        x: Input,
        cosines: Input,
        sines: Input,
        *,
        heads: int = 0,
        rotated: int = 0,
        interleaved: bool = False,
    ) -> Value:
        """Turns the first `rotated` channels of each head, or all. `x` is as for `attention`.

        The cosines and sines are [time, pairs] or [batch, time, pairs]. A pair is the same place in
        two halves, or with `interleaved` two neighbours.
        """
        return self._one(
            "rotary",
            [x, cosines, sines],
            heads=integer(heads, "heads"),
            rotated=integer(rotated, "rotated"),
            interleaved=bool(interleaved),
        )

    def recurrent(
        self,
        cell: Literal["lstm", "gru", "rnn_tanh", "rnn_relu"],
        x: Input,
        input_weights: Input,
        state_weights: Input,
        input_bias: Input | None = None,
        state_bias: Input | None = None,
        *,
        initial_hidden: Input | None = None,
        initial_cell: Input | None = None,
        lengths: Input | None = None,
        batch_first: bool = False,
        reverse: bool = False,
        quantize_input: bool = True,
    ) -> list[Value]:
        """One direction of one layer, with PyTorch's weights, on [time, batch, inputs].

        Returns the hidden state at each time, the last one, and an LSTM's last cell state. With
        weights of 8, 4 or 2 bits it multiplies in integers, unless `quantize_input` is false.
        """
        weights = [input_weights, state_weights, input_bias, state_bias]
        return self._call(
            "recurrent",
            [x, *weights, initial_hidden, initial_cell, lengths],
            cell=cell,
            batch_first=bool(batch_first),
            reverse=bool(reverse),
            quantize_input=bool(quantize_input),
        )
