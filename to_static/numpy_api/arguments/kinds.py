"""Names for what NumPy's functions take and give in a trace, where any array or number may be a stand-in."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from to_static.ir import Value
from to_static.tracing import StagedScalar, StandIn
from to_static.values import WrappedArray

Number = complex | np.number | StagedScalar
# An array, or the scalar that NumPy gives in place of one of rank 0.
Array = StandIn | np.ndarray | np.generic | complex
# What `np.asarray` reads. Our own functions also pass each other IR values.
Operand = Array | WrappedArray | Value | Sequence["Operand"]
Integer = int | StandIn
Shape = Integer | Sequence[Integer]
Axis = int | None
Axes = int | tuple[int, ...] | list[int] | None
DType = DTypeLike | None
Order = str | None
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe", "same_value"]
Copy = bool | np._CopyMode | None

# The default of an argument for which None means something else.
UNSET: Any = object()
