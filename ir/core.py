"""Values, operations, blocks and programs."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from to_static.ir.devices import Devices, is_device_array
from to_static.ir.types import ArrayType


class Location(NamedTuple):
    file: str
    line: int
    function: str
    # Whether the operation computes a gradient of that line.
    is_backward: bool = False
    # For an operation that may raise, the calls that led to the line, outermost first.
    callers: tuple[Location, ...] = ()


class Value:
    """An SSA value. `==` is identity; compare elements with `ops.eq`."""

    __slots__ = ("type", "block", "producer", "name", "sizes", "bounds", "__weakref__")
    __array_ufunc__ = None

    def __init__(self, type: ArrayType, block: Block | None = None, name: str | None = None) -> None:
        self.type = type
        self.block = block
        self.producer: Operation | None = None
        self.name = name
        # Dimensions with equal entries here are equal at run time.
        self.sizes: tuple[Size, ...] = tuple((self, k) if n is None else n for k, n in enumerate(type.shape))
        # The least and greatest element of an integer value, where known.
        self.bounds: tuple[int, int] | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    def __repr__(self) -> str:
        return f"<%{self.name or ''}: {self.type}>"

    def __bool__(self) -> bool:
        raise TypeError("an IR value has no truth until the program runs")

    def _binary(self, other: Value | ArrayLike) -> Value:
        raise NotImplementedError

    def _unary(self) -> Value:
        raise NotImplementedError

    # `ops.operators` replaces these, since it is built on this module.
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _binary
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __matmul__ = _binary
    __and__ = __rand__ = __or__ = __ror__ = __lt__ = __gt__ = __le__ = __ge__ = _binary
    __neg__ = __invert__ = _unary


# A number, a scalar that holds it, or an axis of the value that first had it.
Size = int | Value | tuple[Value, int]


class Constant(Value):
    """A value known now. It belongs to no block, and its data is never written."""

    __slots__ = ("data",)

    def __init__(self, data: Any, dtype: Any = None) -> None:
        try:
            array = np.asarray(data, dtype)
        except TypeError:
            # CuPy refuses to be converted, which spares NumPy's arrays a test.
            if not is_device_array(array := data):
                raise
            Devices.in_use = True
        self.data = array
        self.type = ArrayType(array.dtype, array.shape)
        self.block = self.producer = self.name = self.bounds = None
        self.sizes = array.shape
        if array.dtype.kind in "iu" and 0 < array.size <= 4096 and type(array) is np.ndarray:
            self.bounds = (int(array),) * 2 if not array.ndim else (int(array.min()), int(array.max()))

    def __repr__(self) -> str:
        return f"<{self.data.tolist()}: {self.type}>"


class Resource(enum.Flag):
    """What an operation can touch beside its operands."""

    NOTHING = 0
    # The memory of the arrays that the program was given.
    ARGUMENTS = enum.auto()
    # Any Python object, stream or device.
    PYTHON = enum.auto()
    EVERYTHING = ARGUMENTS | PYTHON


PRIMITIVES: dict[str, Primitive] = {}


@dataclass(eq=False, repr=False)
class Primitive:
    """One kind of operation.

    `infer(*operands, **attributes)` gives `(dtype, sizes)` or a type, or a list of those if `multiple`.
    `kernel(*arrays, **attributes)` is the reference. Both may assume what `ops` has checked.
    """

    name: str
    infer: Callable[..., Any]
    kernel: Callable[..., Any]
    multiple: bool = False
    reads: Resource = Resource.NOTHING
    writes: Resource = Resource.NOTHING
    may_raise: bool = False
    elementwise: bool = False
    # Returns simpler values that replace the results, or None.
    fold: Callable[..., Any] | None = None
    bounds: Callable[..., tuple[int, int] | None] | None = None

    def __post_init__(self) -> None:
        PRIMITIVES[self.name] = self
        # Equal operands give equal results, or the same exception, so that it can be folded and shared.
        self.is_pure = not (self.reads or self.writes)
        # It runs even when nothing uses its results.
        self.is_needed = bool(self.writes) or self.may_raise
        # It keeps its place among others of which this holds.
        self.is_ordered = self.is_needed or not self.is_pure

    def __repr__(self) -> str:
        return self.name


class Operation:
    __slots__ = ("primitive", "operands", "attributes", "results", "regions", "location", "block")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[Value],
        attributes: dict[str, Any],
        block: Block,
        location: Location | None = None,
        regions: Sequence[Block] = (),
    ) -> None:
        self.primitive = primitive
        self.operands = list(operands)
        self.attributes = attributes
        self.results: list[Value] = []
        self.regions = list(regions)
        self.location = location
        self.block = block
        for region in regions:
            region.owner = self

    def name(self) -> str:
        return self.attributes["name"] if self.primitive.name == "composite" else self.primitive.name

    def blocks(self) -> list[Block]:
        return list(self.regions)

    def add_result(self, type: ArrayType, name: str | None = None) -> Value:
        result = Value(type, self.block, name)
        result.producer = self
        self.results.append(result)
        return result

    def inputs(self) -> list[Value]:
        """The operands, and what the regions read from outside."""
        return self.operands + [value for block in self.regions for value in block.captures()]

    def __repr__(self) -> str:
        return f"<{self.name()} {self.operands}>"


class Block:
    __slots__ = ("arguments", "ops", "yields", "owner", "open")

    def __init__(self) -> None:
        self.arguments: list[Value] = []
        self.ops: list[Operation] = []
        self.yields: list[Value] = []
        self.owner: Operation | None = None
        # Whether a builder is inside it, so that its values are in scope.
        self.open = False

    def add_argument(self, type: ArrayType, name: str | None = None) -> Value:
        self.arguments.append(Value(type, self, name))
        return self.arguments[-1]

    def walk(self) -> Iterator[Operation]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def captures(self) -> list[Value]:
        used = [value for op in self.ops for value in op.inputs()] + self.yields
        return list(dict.fromkeys(v for v in used if v.block is not self and v.block is not None))


class Program:
    """One block, whose arguments are the inputs and whose yields are the outputs."""

    # `text` supplies these, since it is built on this module.
    as_text: ClassVar[Callable[[Program], str]]
    as_svg: ClassVar[Callable[[Program], str | None]]

    def __init__(self, name: str = "main") -> None:
        self.name = name
        self.block = Block()

    def global_block(self) -> Block:
        return self.block

    @property
    def inputs(self) -> list[Value]:
        return self.block.arguments

    @property
    def outputs(self) -> list[Value]:
        return self.block.yields

    def __str__(self) -> str:
        return Program.as_text(self)

    def _repr_svg_(self) -> str | None:
        return Program.as_svg(self)
