"""The result of a comparison. Errors are ratios of signal to noise in dB, so less is worse."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layer:
    """The nodes between tensors that both models have, under the float model's names."""

    name: str
    operators: str
    tensor: str
    quantized_tensor: str
    precision: str | None
    own_sqnr: float
    """Of the quantized layer against the float one, both given the float model's inputs to it."""
    sqnr_so_far: float
    clipped: float | None
    """The share of the float model's values here that the quantized range cannot hold."""
    seconds: float | None
    """None, as is the precision, if no node runs for it: it is fused into another, or is free."""


@dataclass(frozen=True)
class Unmatched:
    """A layer with weights that has no figures of its own."""

    name: str
    reason: str
    measured_with: str | None


@dataclass(frozen=True)
class Output:
    name: str
    sqnr: float | None
    agreement: float | None
    """Of the first output only, as in `Quality`."""


@dataclass(frozen=True)
class Effect:
    name: str
    sqnr: float
    """Of the worst output, with only the errors that leaving this layer in float would remove."""


@dataclass(frozen=True)
class Advice:
    """How to quantize the float model again."""

    mode: str
    exclude: list[str]
    """The worst layers."""
    already_float: list[str]
    """The layers that the quantized model leaves in float, though it quantizes their like."""
    share: float
    """Of the outputs' noise, that the worst layers cause."""


@dataclass(frozen=True)
class Comparison:
    outputs: list[Output]
    layers: list[Layer]
    unmatched: list[Unmatched]
    seconds: float
    """Of all the quantized model's nodes, on the first feed."""
    effects: list[Effect]
    """The worst first."""
    advice: Advice | None

    def position(self, name: str) -> int | None:
        """That of the row of a layer, if it has one."""
        return next((i for i, layer in enumerate(self.layers) if layer.name == name), None)

    def worst(self, count: int) -> list[int]:
        """The positions of the layers that harm the outputs most."""
        positions = (self.position(effect.name) for effect in self.effects[:count])
        return [position for position in positions if position is not None]
