"""Changes of type, and functions that treat each element alone."""

from typing import Literal, TypeAlias, Unpack

from numpy.typing import DTypeLike

from .._arguments import number
from .._params import Encoding, core_encoding
from .calls import Calls
from .options import Result, result_of
from .value import Input, Value

# fmt: off
Unary: TypeAlias = Literal[
    "abs", "negate", "sign", "round", "floor", "ceil", "reciprocal", "square", "sqrt",
    "reciprocal_sqrt", "cube_root", "exp", "log", "erf", "sin", "cos", "tanh", "sigmoid", "silu",
    "gelu", "gelu_tanh", "hard_sigmoid", "hard_swish", "relu", "leaky_relu", "elu", "softplus",
    "mish", "bitwise_not",
]
Binary: TypeAlias = Literal[
    "add", "subtract", "multiply", "divide", "minimum", "maximum", "power", "squared_difference",
    "prelu", "remainder", "copy_sign", "atan2", "bitwise_and", "bitwise_or", "bitwise_xor",
    "shift_left", "shift_right", "equal", "less", "less_or_equal", "greater", "greater_or_equal",
]
# fmt: on


class Elementwise(Calls):
    def quantize(self, x: Input, encoding: Encoding) -> Value:
        """Rounds to integers, as ONNX's QuantizeLinear does."""
        return self._one("quantize", [x], encoding=core_encoding(encoding))

    def dequantize(self, x: Input) -> Value:
        """The real numbers of a quantized value, in float32."""
        return self._one("dequantize", [x])

    def with_encoding(self, integers: Input, encoding: Encoding) -> Value:
        """The same integers, as a quantized value."""
        return self._one("with_encoding", [integers], encoding=core_encoding(encoding))

    def int_repr(self, x: Input) -> Value:
        """The plain integers of a quantized value."""
        return self._one("int_repr", [x])

    def cast(self, x: Input, dtype: DTypeLike) -> Value:
        """The same numbers in another type."""
        return self._one("cast", [x], dtype=dtype)

    def unary(
        self, function: Unary, x: Input, *, alpha: float | None = None, **result: Unpack[Result]
    ) -> Value:
        """A function such as "exp". `alpha` is for "leaky_relu" (0.01) and "elu" (1)."""
        alpha = None if alpha is None else number(alpha, "alpha")
        return self._one("unary", [x], function=function, alpha=alpha, **result_of(result))

    def binary(self, function: Binary, a: Input, b: Input, **result: Unpack[Result]) -> Value:
        """A function such as "maximum" or "less", with NumPy's broadcasting."""
        return self._one("binary", self._alike(a, b), function=function, **result_of(result))

    def clamp(self, x: Input, **result: Unpack[Result]) -> Value:
        """Limits the elements to `min` and `max`."""
        return self._one("clamp", [x], **result_of(result))

    def where(self, condition: Input, if_true: Input, if_false: Input) -> Value:
        """Chooses each element by a boolean."""
        return self._one("where", [condition, *self._alike(if_true, if_false)])

    def relu(self, x: Input, **result: Unpack[Result]) -> Value:
        """`max(x, 0)`."""
        return self.unary("relu", x, **result)

    def gelu(self, x: Input, **result: Unpack[Result]) -> Value:
        """`x * (1 + erf(x / sqrt(2))) / 2`."""
        return self.unary("gelu", x, **result)

    def silu(self, x: Input, **result: Unpack[Result]) -> Value:
        """`x * sigmoid(x)`."""
        return self.unary("silu", x, **result)

    def sigmoid(self, x: Input, **result: Unpack[Result]) -> Value:
        """`1 / (1 + exp(-x))`."""
        return self.unary("sigmoid", x, **result)

    def tanh(self, x: Input, **result: Unpack[Result]) -> Value:
        """The hyperbolic tangent."""
        return self.unary("tanh", x, **result)

    def add(self, a: Input, b: Input, **result: Unpack[Result]) -> Value:
        """`a + b`."""
        return self.binary("add", a, b, **result)

    def subtract(self, a: Input, b: Input, **result: Unpack[Result]) -> Value:
        """`a - b`."""
        return self.binary("subtract", a, b, **result)

    def multiply(self, a: Input, b: Input, **result: Unpack[Result]) -> Value:
        """`a * b`."""
        return self.binary("multiply", a, b, **result)

    def divide(self, a: Input, b: Input, **result: Unpack[Result]) -> Value:
        """`a / b`."""
        return self.binary("divide", a, b, **result)
