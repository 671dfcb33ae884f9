"""Weights that come from a session's options, in place of the model's own."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from .._errors import InvalidArgumentError, InvalidModelError
from .._origin import Contents

if TYPE_CHECKING:
    import onnx


@dataclass(eq=False)
class GivenWeights:
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    """By the name of the initializer."""
    required: set[str] = field(default_factory=set)
    """The names that the model must have. Options may serve several models, so others need not."""
    files: dict[str, bytes] = field(default_factory=dict)
    """External data, by location."""

    def __bool__(self) -> bool:
        return bool(self.arrays or self.files)

    def put_into(self, contents: Contents) -> Contents:
        import onnx
        from google.protobuf.message import DecodeError

        try:
            model = onnx.load_from_string(contents.model)
        except DecodeError:
            raise InvalidModelError("the options give weights, but the model is not ONNX") from None
        tensors = [each for each in _initializers(model.graph) if each.name in self.arrays]
        if absent := self.required - {tensor.name for tensor in tensors}:
            raise InvalidArgumentError(f'the model has no initializer "{min(absent)}"')
        files = contents.external_data | {name: {0: data} for name, data in self.files.items()}
        for tensor in tensors:
            is_external = tensor.data_location == onnx.TensorProto.EXTERNAL
            _overwrite(tensor, self.arrays[tensor.name])
            if is_external:  # It may be too large for a protobuf message.
                location = uuid.uuid4().hex
                files[location] = {0: tensor.raw_data}
                onnx.external_data_helper.set_external_data(tensor, location)
                tensor.ClearField("raw_data")
        return Contents(model.SerializeToString(), files)


def _initializers(graph: "onnx.GraphProto") -> Iterator["onnx.TensorProto"]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _initializers(attribute.g)


def _overwrite(tensor: "onnx.TensorProto", array: NDArray[Any]) -> None:
    import onnx

    given = onnx.numpy_helper.from_array(array, tensor.name)
    own, new = (
        f"{onnx.TensorProto.DataType.Name(each.data_type).lower()} {list(each.dims)}"
        for each in (tensor, given)
    )
    if own != new:
        raise InvalidArgumentError(
            f'initializer "{tensor.name}" is {own} in the model, but {new} in the options'
        )
    tensor.CopyFrom(given)
