"""Values, operations, blocks and programs."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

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
        self.type, self.block = type, block
        self.producer: Operation | None = None
        self.name = name
        # Dimensions with equal entries here are equal at run time.
        self.sizes: tuple[Size, ...] = type.shape  # type: ignore[assignment]
        if None in type.shape:
            self.sizes = tuple((self, k) if n is None else n for k, n in enumerate(type.shape))
        # The least and greatest element of an integer value, where known.
        self.bounds: tuple[int, int] | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    def made_by(self, primitive: Primitive) -> list[Value]:
        """The operands of the operation that gave this value, if it is of that primitive, and otherwise none."""
        return self.producer.operands if self.producer is not None and self.producer.primitive is primitive else []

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
# What is known of a result before it exists: a dtype and sizes, or just a type.
Described = tuple[np.dtype, tuple[Size | None, ...]] | ArrayType
# Boolean values, all of whose elements must be true.
Conditions = Iterable[Value]
# Each primitive's signature says which it takes.
Attributes = dict[str, Any]


class Constant(Value):
    """A value known now. It belongs to no block, and its data is never written."""

    __slots__ = ("data",)

    def __init__(self, data: ArrayLike, dtype: DTypeLike | None = None) -> None:
        try:
            array = np.asarray(data, dtype)
        except TypeError:
            # CuPy refuses to be converted, which spares NumPy's arrays a test.
            if not is_device_array(data):
                raise
            array, Devices.in_use = data, True
        self.data = array
        self.type = ArrayType(array.dtype, array.shape)
        self.block = self.producer = self.name = self.bounds = None
        self.sizes = array.shape
        if array.dtype.kind in "iu" and 0 < array.size <= 4096 and type(array) is np.ndarray:
            self.bounds = (int(array),) * 2 if not array.ndim else (int(array.min()), int(array.max()))

    def is_uniform(self) -> bool:
        return not self.data.size or self.data.tobytes() == self.data.flat[0].tobytes() * self.data.size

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


class Kind(enum.Enum):
    """The class of a primitive, where passes treat several alike."""

    ELEMENTWISE = enum.auto()
    # Finds its first operand's elements at other indices, and computes nothing.
    VIEW = enum.auto()
    # Gives its first operand with some elements replaced by, or combined with, its second.
    WRITE = enum.auto()
    # Combines the elements along some axes, as its `mode` says.
    REDUCTION = enum.auto()
    # Sums of products of its first two operands.
    PRODUCT = enum.auto()
    LIST = enum.auto()
    # Calls the Python function that is its attribute.
    CALL = enum.auto()
    # Asks for a gradient or gives one, and is gone before a program runs.
    MARKER = enum.auto()
    # Moves data between devices.
    TRANSFER = enum.auto()
    # Those that `structured` describes.
    IF, FOR, WHILE, COMPOSITE = enum.auto(), enum.auto(), enum.auto(), enum.auto()
    OTHER = enum.auto()


def no_kernel(*_: object, **__: object) -> NoReturn:
    raise TypeError("this operation has no kernel")


PRIMITIVES: dict[str, Primitive] = {}


@dataclass(eq=False, repr=False)
class Primitive:
    """One kind of operation, and all that a pass or a backend may ask about it.

    Each function takes `(*operands, **attributes)`, as values or, for a kernel, as arrays.
    """

    name: str
    # The type rule, and the reference on NumPy. Both assume the signature and the preconditions.
    infer: Callable[..., Described | list[Described]] = no_kernel
    kernel: Callable[..., Any] = no_kernel
    # The signature. Operands or attributes that this cannot even be called with do not fit it either.
    accepts: Callable[..., bool] = lambda *_, **__: False
    # The preconditions: what it assumes of sizes and indices that only the run knows.
    requires: Callable[..., Conditions] = lambda *_, **__: ()
    kind: Kind = Kind.OTHER
    # Whether `infer`, `kernel` and `fold` give a list of results.
    multiple: bool = False
    reads: Resource = Resource.NOTHING
    writes: Resource = Resource.NOTHING
    may_raise: bool = False
    # Returns simpler values that replace the results, or None.
    fold: Callable[..., Value | list[Value] | None] | None = None
    bounds: Callable[..., tuple[int, int] | None] | None = None
    # A kernel that may overwrite its first operand.
    in_place: Callable[..., object] | None = None
    # Whether it is evaluated at once on constants.
    is_folded: bool = True
    # With static shapes it cannot fail or touch memory out of range, so it may run before a loop's checks.
    is_total: bool = False
    # It gives its leading operands unchanged, and only a gradient sees it.
    is_transparent: bool = False
    # It can make an array from nothing but numbers, so no operand need say on which device.
    creates: bool = False
    # Computing it again costs less than saving it; or it costs several times an addition.
    is_cheap: bool = False
    is_costly: bool = False
    # C's math library has a function of this name that does the same.
    in_libm: bool = False
    # False where no rule is meant to exist; True where native code is meant to call back into the kernel.
    has_gradient: bool = True
    runs_by_kernel: bool = False
    # False for one of a running trace or of one backend, which no file holds.
    is_saved: bool = True

    def __post_init__(self) -> None:
        PRIMITIVES[self.name] = self
        self.elementwise = self.kind is Kind.ELEMENTWISE
        self.is_loop = self.kind in (Kind.FOR, Kind.WHILE)
        # A backend may add operations with regions of its own, which passes leave as they are.
        self.is_structured = self.is_loop or self.kind in (Kind.IF, Kind.COMPOSITE)
        # Equal operands give equal results, or the same exception, so that it can be folded and shared.
        self.is_pure = not (self.reads or self.writes)
        # It runs even when nothing uses its results.
        self.is_needed = bool(self.writes) or self.may_raise
        # It keeps its place among others of which this holds.
        self.is_ordered = self.is_needed or not self.is_pure

    def describe(self, operands: Sequence[Value], attributes: Attributes) -> list[Described]:
        inferred = self.infer(*operands, **attributes)
        return inferred if isinstance(inferred, list) else [inferred]

    def __repr__(self) -> str:
        return self.name


class Operation:
    __slots__ = ("primitive", "operands", "attributes", "results", "regions", "location", "block")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[Value],
        attributes: Attributes,
        block: Block,
        location: Location | None = None,
        regions: Sequence[Block] = (),
    ) -> None:
        self.primitive = primitive
        self.operands = list(operands)
        self.attributes = attributes
        self.results: list[Value] = []
        self.regions = list(regions)
        self.location, self.block = location, block
        for region in regions:
            region.owner = self

    def name(self) -> str:
        return self.attributes["name"] if self.primitive.kind is Kind.COMPOSITE else self.primitive.name

    def label(self) -> str:
        """For messages, where a call goes by its function's name."""
        function = self.attributes.get("function")
        return function if isinstance(function, str) else getattr(function, "__name__", self.name())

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

    def adopt(self, operations: Sequence[Operation], position: int | None = None) -> None:
        """Move operations here from another block: to the end, or in before a position."""
        for op in operations:
            op.block = self
            for result in op.results:
                result.block = self
        position = len(self.ops) if position is None else position
        self.ops[position:position] = operations

    def users(
        self, inputs: Callable[[Operation], list[Value]] = Operation.inputs
    ) -> dict[Value, list[Operation | None]]:
        """The operations here that read each value. None stands for the yields."""
        users: dict[Value, list[Operation | None]] = {}
        for op in self.ops:
            for value in dict.fromkeys(inputs(op)):
                users.setdefault(value, []).append(op)
        for value in self.yields:
            users.setdefault(value, []).append(None)
        return users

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
