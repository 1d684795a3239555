"""What convolution and pooling share: layouts, and Paddle's many ways to give strides and padding.

Both compute on `[batch, height, width, channels]`. A sequence is an image of height 1, and a volume has a depth too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from to_static.ir import Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.kinds import Integers
from to_static.tensor.wrapping import sizes_of

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


@dataclass
class Layout:
    rank: int
    data_format: str

    def __post_init__(self) -> None:
        if self.data_format not in FORMATS[self.rank]:
            raise ValueError(f"data_format must be one of {FORMATS[self.rank]}, not {self.data_format!r}")
        self.channels_first = self.data_format[1] == "C"
        self.axes = range(max(self.rank, 2))

    def images(self, x: Value) -> Value:
        if x.ndim != self.rank + 2:
            raise ValueError(f"the input must be {self.data_format}, of {self.rank + 2} dimensions, but has {x.ndim}")
        x = ops.move_axis(x, 1, -1) if self.channels_first else x
        return x if self.rank > 1 else ops.expand_dims(x, [1])

    def restored(self, x: Value) -> Value:
        x = x if self.rank > 1 else ops.squeeze(x, [1])
        return ops.move_axis(x, -1, 1) if self.channels_first else x

    def each(self, given: Integers, what: str, least: int = 1) -> list[int]:
        numbers = [static(number, what) for number in sizes_of(given)]
        numbers *= self.rank if len(numbers) == 1 else 1
        if len(numbers) != self.rank or min(numbers) < least:
            raise ValueError(f"{what} must be an int of at least {least}, or {self.rank} of them, not {given!r}")
        return [least, *numbers][-len(self.axes) :]

    def padding(
        self, given: Any, sizes: Sequence[ops.Index], spans: Sequence[ops.Index], strides: list[int]
    ) -> list[tuple[ops.Index, ops.Index]]:
        """The widths before and after, for each spatial axis."""
        if isinstance(given, str):
            if given.upper() not in ("SAME", "VALID"):
                raise ValueError(f"padding must be 'SAME', 'VALID' or numbers, not {given!r}")
            totals = [ops.larger((n - 1) // s * s + span - n, 0) for n, span, s in zip(sizes, spans, strides)]
            return [(total // 2, total - total // 2) if given.upper() == "SAME" else (0, 0) for total in totals]
        if isinstance(given, list) and len(given) == self.rank + 2 and isinstance(given[0], list):
            spatial = given[2:] if self.channels_first else given[1:-1]
            if sum(map(sum, given)) != sum(map(sum, spatial)):
                raise ValueError("the batch and the channels cannot be padded")
            given = [width for pair in spatial for width in pair]
        if isinstance(given, list) and len(given) == 2 * self.rank:
            return list(zip(self.each(given[::2], "padding", 0), self.each(given[1::2], "padding", 0)))
        return [(width, width) for width in self.each(given, "padding", 0)]


def window_count(size: ops.Index, span: ops.Index, stride: int, round_up: bool = False) -> ops.Index:
    ops.check(size >= span, ValueError, "the window covers {}, but the padded input has size {}", span, size)
    return ops.settled((size - span + (stride - 1) * round_up) // stride + 1)
