"""lowbit for PyTorch's modules. Importing it registers the back end "lowbit" of torch.compile."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "lowbit.torch needs PyTorch; run: pip install 'lowbit[torch]'", name="torch"
    ) from None

from ._compiling.backend import backend
from ._compiling.report import CompileReport, Fallback, explain
from ._dynamic.convert import quantize_dynamic
from ._dynamic.linear import Linear
from ._dynamic.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from ._dynamic.tables import Embedding, EmbeddingBag
from ._export import export
from ._registering import register_backend as _register_backend

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "CompileReport",
    "Embedding",
    "EmbeddingBag",
    "Fallback",
    "GRUCell",
    "LSTMCell",
    "Linear",
    "RNNCell",
    "backend",
    "explain",
    "export",
    "quantize_dynamic",
]

# Pickles name a class by its module, and the private ones may move.
for _public in map(globals().__getitem__, __all__):
    _public.__module__ = __name__

_register_backend()
