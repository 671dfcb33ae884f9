"""In place of `nn.LSTM`, `nn.GRU`, `nn.RNN` and their cells."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from ... import _core
from ..._errors import InvalidArgumentError
from ..._tensor import core_input
from .._arrays import to_lowbit
from .._threads import with_pool
from . import matrices
from .matrices import Format, State
from .packed import PackedModule, as_float32, untraced, with_type

# PyTorch's gates, in the order that lowbit has from ONNX.
_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2], "RNN_TANH": [0], "RNN_RELU": [0]}
_SIDES = ("ih", "hh")


class _Recurrent(PackedModule):
    _native: _core.Recurrent

    def __init__(self, source: Any, form: Format, mode: str, suffixes: list[list[str]]) -> None:
        """`suffixes` end the names of the weights, for each layer and direction."""
        super().__init__()
        self.mode, self.bias = mode, bool(source.bias)
        self.input_size, self.hidden_size = source.input_size, source.hidden_size
        self._form, self._suffixes = form, suffixes

        def reordered(name: str) -> Tensor:
            gates = getattr(source, name).detach().cpu().unflatten(0, (-1, self.hidden_size))
            return gates[_GATES[mode]].flatten(0, 1).float()

        state: State = {}
        for suffix in (each for layer in suffixes for each in layer):
            for name in (f"weight_{side}{suffix}" for side in _SIDES):
                state |= matrices.quantized(name, reordered(name), form)
            if self.bias:
                state[f"bias{suffix}"] = torch.cat([reordered(f"bias_{s}{suffix}") for s in _SIDES])
        self._pack(state)

    def extra_repr(self) -> str:
        """The sizes and the format, for printing."""
        return f"{self.input_size}, {self.hidden_size}, {self._form}"

    def _pack(self, state: Mapping[str, Tensor]) -> None:
        rows, depth = len(_GATES[self.mode]) * self.hidden_size, self.input_size
        layers = []
        for suffixes in self._suffixes:
            directions: list[Any] = []
            for suffix in suffixes:
                inputs, states = (
                    matrices.operand(f"weight_{side}{suffix}", state, (rows, size), self._form)
                    for side, size in zip(_SIDES, (depth, self.hidden_size), strict=True)
                )
                bias = state[f"bias{suffix}"] if self.bias else torch.zeros(2 * rows).float()
                directions.append((core_input(inputs), core_input(states), matrices.as_array(bias)))
            layers.append(directions)
            depth = len(suffixes) * self.hidden_size
        self._native = _core.Recurrent(self.mode, layers)
        self._kept = matrices.without_elements(state)

    def _unpack(self) -> State:
        state: State = {}
        for layer, suffixes in enumerate(self._suffixes):
            for direction, suffix in enumerate(suffixes):
                for side, matrix in zip(_SIDES, self._native.unpack(layer, direction), strict=True):
                    state |= matrices.elements(f"weight_{side}{suffix}", matrix, self._form)
        return state

    def _check_input(self, x: Tensor, *ranks: int) -> None:
        if x.dim() not in ranks or x.shape[-1] != self.input_size:
            raise InvalidArgumentError(
                f"the input has shape {list(x.shape)}, but must have "
                f"{' or '.join(map(str, ranks))} axes and {self.input_size} features"
            )

    def _states(self, hx: Any, shape: tuple[int, ...]) -> list[Tensor]:
        """The hidden state, and for an LSTM the cell state; none for zeros."""
        count = 2 if self.mode == "LSTM" else 1
        if hx is None:
            return []
        states = [hx] if isinstance(hx, Tensor) else list(hx)
        if [each.shape for each in states] != [shape] * count:
            raise InvalidArgumentError(
                f"the states have the shapes {[list(each.shape) for each in states]}, "
                f"but must have {[list(shape)] * count}"
            )
        return [as_float32(each, "a state") for each in states]

    def _returned(self, states: Sequence[Tensor], like: Tensor) -> Any:
        results = tuple(with_type(each, like.dtype) for each in states)
        return results if self.mode == "LSTM" else results[0]

    def _run(self, x: Tensor, lengths: Tensor | None, states: Sequence[Tensor]) -> list[Tensor]:
        """From [time, batch, features] to the outputs and the last states."""
        counts = None if lengths is None else to_lowbit(lengths)
        call = partial(self._native.run, to_lowbit(x), counts, list(map(to_lowbit, states)))
        work = x.numel() * self.hidden_size * len(_GATES[self.mode])
        return list(map(torch.from_numpy, with_pool(work, call)))


class _Layers(_Recurrent):
    def __init__(self, source: nn.RNNBase, form: Format) -> None:
        directions = ["", "_reverse"] if source.bidirectional else [""]
        suffixes = [[f"_l{i}{each}" for each in directions] for i in range(source.num_layers)]
        super().__init__(source, form, source.mode, suffixes)
        self.num_layers, self.bidirectional = source.num_layers, source.bidirectional
        self.batch_first, self.dropout, self.proj_size = source.batch_first, source.dropout, 0

    def flatten_parameters(self) -> None:
        """Does nothing, as on any CPU. Models call it for the sake of cuDNN."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """As for PyTorch's module, but without a gradient."""
        return untraced(
            self._packed if isinstance(input, PackedSequence) else self._dense, input, hx
        )

    def _dense(self, x: Tensor, hx: Any) -> tuple[Tensor, Any]:
        self._check_input(x, 2, 3)
        is_batched, is_swapped = x.dim() == 3, x.dim() == 3 and self.batch_first
        data = as_float32(x).transpose(0, 1) if is_swapped else as_float32(x)
        states = self._states(hx, self._state_shape(*data.shape[1:-1]))
        if not is_batched:
            data, states = data[:, None], [each[:, None] for each in states]
        data, *states = self._run(data, None, states)
        if not is_batched:
            data, states = data[:, 0], [each[:, 0] for each in states]
        outputs = with_type(data.transpose(0, 1) if is_swapped else data, x.dtype)
        return outputs, self._returned(states, x)

    def _packed(self, sequences: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        x, batch_sizes, sorting, unsorting = sequences
        self._check_input(x, 2)
        is_present = torch.arange(int(batch_sizes[0])) < batch_sizes[:, None]
        states = self._states(hx, self._state_shape(is_present.shape[1]))
        if sorting is not None:
            states = [each[:, sorting] for each in states]
        data = torch.zeros(*is_present.shape, self.input_size, dtype=torch.float32)
        data[is_present] = as_float32(x).detach()
        data, *states = self._run(data, is_present.sum(0, dtype=torch.int32), states)
        if unsorting is not None:
            states = [each[:, unsorting] for each in states]
        outputs = PackedSequence(data[is_present].to(x.dtype), batch_sizes, sorting, unsorting)
        return outputs, self._returned(states, x)

    def _state_shape(self, *batch: int) -> tuple[int, ...]:
        return self.num_layers * (1 + self.bidirectional), *batch, self.hidden_size


class _Cell(_Recurrent):
    def __init__(self, source: nn.RNNCellBase, form: Format) -> None:
        mode = type(self).__name__.removesuffix("Cell")
        if mode == "RNN":
            mode = f"RNN_{source.nonlinearity.upper()}"
        super().__init__(source, form, mode, [[""]])

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """As for PyTorch's module, but without a gradient."""
        return untraced(self._step, input, hx)

    def _step(self, x: Tensor, hx: Any) -> Any:
        self._check_input(x, 1, 2)
        shape = *x.shape[:-1], self.hidden_size
        batch = len(x) if x.dim() == 2 else 1
        states = [each.reshape(1, batch, self.hidden_size) for each in self._states(hx, shape)]
        _, *ends = self._run(as_float32(x).reshape(1, batch, self.input_size), None, states)
        return self._returned([each.view(shape) for each in ends], x)


class LSTM(_Layers):
    """`nn.LSTM` with quantized weights."""


class GRU(_Layers):
    """`nn.GRU` with quantized weights."""


class RNN(_Layers):
    """`nn.RNN` with quantized weights."""


class LSTMCell(_Cell):
    """`nn.LSTMCell` with quantized weights."""


class GRUCell(_Cell):
    """`nn.GRUCell` with quantized weights."""


class RNNCell(_Cell):
    """`nn.RNNCell` with quantized weights."""
