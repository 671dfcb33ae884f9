"""Building a model from operators, with no file."""

from collections.abc import Iterable

from .. import _core
from .._arguments import integer
from .._options import SessionOptions
from .._recipe import Recipe
from .._session import InferenceSession
from .control_flow import ControlFlow
from .elementwise import Elementwise
from .images import Images
from .layers import Layers
from .movement import Movement
from .options import attribute_of
from .value import Input, Value

__all__ = ["GraphBuilder", "Value"]


class GraphBuilder(Elementwise, Layers, Images, Movement, ControlFlow):
    """Builds a model from operators. Images are [batch, spatial..., channels].

    An operand is a `Value`, or else an array, a `QuantizedTensor` or a number, which is copied into
    a constant. Operators read a quantized value as the real numbers that it stands for, and those
    that only move elements keep its encoding. Many end with the keywords `min` and `max`, which
    clamp the result, and `encoding`, which quantizes it. Convolutions and pools also take
    `strides`, `dilations` and `padding`, which may be "same".

    A call that raises leaves the builder usable. It serves one thread at a time.
    """

    def __init__(self, *, picklable: bool = True) -> None:
        """To be `picklable`, the session keeps the constants beside their packed form."""
        self._native = _core.GraphBuilder()
        self._calls = [] if picklable else None

    def onnx(
        self,
        op: str,
        inputs: Iterable[Input | None] = (),
        /,
        *,
        outputs: int = 1,
        domain: str = "",
        opset: int = 0,
        **attributes: object,
    ) -> list[Value]:
        """Any operator that lowbit runs, as ONNX defines it, so on channels-first images.

        None is an input that is left out. An attribute that states a type is a dict of `input`'s
        arguments. An opset of 0 means 29, or 1 in the domain "com.microsoft".
        """
        return self._call(
            "onnx",
            inputs,
            op=op,
            outputs=max(integer(outputs, "outputs"), 0),
            domain=domain,
            opset=integer(opset, "the opset"),
            attributes={name: attribute_of(name, value) for name, value in attributes.items()},
        )

    def build(
        self, sess_options: SessionOptions | None = None, *, threads: int | None = None
    ) -> InferenceSession:
        """Optimises the graph and packs its weights, which uses the builder up."""
        native, self._native = self._core(), None  # No other thread may reach it meanwhile.
        try:
            session = InferenceSession._built(native, Recipe(self._calls), sess_options, threads)
        except BaseException:
            self._native = native
            raise
        self._calls = None
        return session

    def __reduce__(self) -> str:
        raise TypeError("a GraphBuilder cannot be pickled or copied, but its session can")
