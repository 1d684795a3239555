"""Names for what Paddle's functions take. They are written on IR values, which stand where users pass Tensors."""

from collections.abc import Sequence

import numpy as np

from to_static.ir import Value
from to_static.tracing import StagedScalar, StandIn

Number = float | StagedScalar | Value
Integer = int | StagedScalar | Value
Integers = Integer | Sequence[Integer]
Axes = Integers | None
Operand = complex | np.ndarray | np.generic | StandIn | Value | Sequence["Operand"]
# "SAME", "VALID", one width, one or two for each spatial axis, or a pair for every axis.
Padding = str | int | Sequence[int] | Sequence[Sequence[int]]
