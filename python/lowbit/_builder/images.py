"""Convolutions, pools and the other operators on channels-last images."""

from collections.abc import Iterable
from typing import Literal, Unpack

from .._arguments import integer, number
from .._products import Layout
from .calls import Calls
from .options import (
    Result,
    Sizes,
    Window,
    WindowAndResult,
    check_keywords,
    per_axis,
    result_of,
    window_and_result_of,
    window_of,
)
from .value import Input, Value


class Images(Calls):
    def convolution(
        self,
        x: Input,
        weights: Input,
        bias: Input | None = None,
        *,
        groups: int = 1,
        layout: Layout = "krsc",
        **options: Unpack[WindowAndResult],
    ) -> Value:
        """Dense, grouped or depthwise. `layout` and `bias` are as for `lowbit.Convolution`."""
        x = self._value(x)
        plain = window_and_result_of(options, x) | {"groups": integer(groups, "groups")}
        return self._one("convolution", [x, weights, bias], layout=layout, **plain)

    def transposed_convolution(
        self,
        x: Input,
        weights: Input,
        bias: Input | None = None,
        *,
        groups: int = 1,
        output_padding: Sizes = (),
        inputs_first: bool = False,
        **options: Unpack[WindowAndResult],
    ) -> Value:
        """The weights are [K, R, S, C/G], or with `inputs_first` PyTorch's [C, K/G, R, S]."""
        x = self._value(x)
        return self._one(
            "transposed_convolution",
            [x, weights, bias],
            groups=integer(groups, "groups"),
            output_padding=per_axis(output_padding, x, "output_padding"),
            inputs_first=bool(inputs_first),
            **window_and_result_of(options, x),
        )

    def max_pool(
        self,
        x: Input,
        kernel: Sizes,
        *,
        ceil_mode: bool = False,
        **options: Unpack[WindowAndResult],
    ) -> Value:
        """The strides are 1 unless given. `ceil_mode` keeps a last window that overhangs."""
        return self._pool("max_pool", x, kernel, ceil_mode, False, options)

    def average_pool(
        self,
        x: Input,
        kernel: Sizes,
        *,
        ceil_mode: bool = False,
        counts_padding: bool = False,
        **options: Unpack[WindowAndResult],
    ) -> Value:
        """As `max_pool`. With `counts_padding`, the padding counts in the divisor."""
        return self._pool("average_pool", x, kernel, ceil_mode, counts_padding, options)

    def max_pool_indices(
        self,
        x: Input,
        kernel: Sizes,
        *,
        ceil_mode: bool = False,
        **options: Unpack[WindowAndResult],
    ) -> Value:
        """Where each maximum lies in the flattened channels-first input, as in ONNX."""
        return self._pool("max_pool_indices", x, kernel, ceil_mode, False, options)

    def max_unpool(
        self, x: Input, indices: Input, kernel: Sizes, **window: Unpack[Window]
    ) -> Value:
        """Puts maxima back at those places, among zeros."""
        check_keywords(window, Window)
        x = self._value(x)
        sizes = per_axis(kernel, x, "kernel")
        return self._one("max_unpool", [x, indices], kernel=sizes, **window_of(window, x))

    def resize(
        self,
        x: Input,
        sizes: Sizes = (),
        *,
        scales: float | Iterable[float] = (),
        interpolation: Literal["linear", "nearest", "cubic"] = "linear",
        coordinates: Literal["half_pixel", "align_corners", "asymmetric"] = "half_pixel",
        antialias: bool = False,
        **result: Unpack[Result],
    ) -> Value:
        """To `sizes`, or by `scales`, of the spatial axes."""
        x = self._value(x)
        factors = (
            scales if isinstance(scales, Iterable) else [scales] * len(per_axis(1, x, "scales"))
        )
        return self._one(
            "resize",
            [x],
            sizes=per_axis(sizes, x, "sizes"),
            scales=[number(each, "each scale") for each in factors],
            interpolation=interpolation,
            coordinates=coordinates,
            antialias=bool(antialias),
            **result_of(result),
        )

    def depth_to_space(self, x: Input, block: int) -> Value:
        """Spreads channels, ordered as [block, block, channel], over square blocks of pixels."""
        return self._one("depth_to_space", [x], block=integer(block, "the block"))

    def space_to_depth(self, x: Input, block: int) -> Value:
        """Undoes `depth_to_space`."""
        return self._one("space_to_depth", [x], block=integer(block, "the block"))

    def detections(
        self,
        boxes: Input,
        scores: Input,
        *,
        classes: int = 1,
        most_boxes: int = 100,
        classes_per_box: int = 1,
        boxes_per_class: int = 0,
        least_score: float = 0,
        overlap: float = 0.5,
    ) -> list[Value]:
        """Suppresses overlapping corners [1, boxes, 4] by their scores [1, boxes, classes].

        Returns the corners, classes, scores and number of the kept boxes, best first. With
        `boxes_per_class`, each class is suppressed by itself.
        """
        return self._call(
            "detections",
            [boxes, scores],
            classes=integer(classes, "classes"),
            most_boxes=integer(most_boxes, "most_boxes"),
            classes_per_box=integer(classes_per_box, "classes_per_box"),
            boxes_per_class=integer(boxes_per_class, "boxes_per_class"),
            least_score=number(least_score, "least_score"),
            overlap=number(overlap, "overlap"),
        )

    def _pool(
        self,
        method: str,
        x: Input,
        kernel: Sizes,
        ceil_mode: bool,
        counts_padding: bool,
        options: WindowAndResult,
    ) -> Value:
        x = self._value(x)
        return self._one(
            method,
            [x],
            kernel=per_axis(kernel, x, "kernel"),
            ceil_mode=bool(ceil_mode),
            counts_padding=bool(counts_padding),
            **window_and_result_of(options, x),
        )
