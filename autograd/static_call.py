"""A compiled program as one node of the eager tape."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from to_static.autograd import tape
from to_static.autograd.reverse.split import Pattern, Split
from to_static.ir import Constant, Program, Value

# Arrays, scalars and lists of them, in whatever form the backend holds those.
Data = Sequence[Any]
Compile = Callable[[Program], Callable[..., Data]]
Scope = Callable[[], AbstractContextManager[object]]
Built = TypeVar("Built")


class DifferentiableProgram:
    """Each program is built and compiled once, when first needed. Residuals belong to the call."""

    def __init__(
        self,
        program: Program,
        inputs: Sequence[int],
        outputs: Sequence[int],
        compile: Compile,
        compiling: Scope,
        watches_budget: bool = False,
        flags: dict[int, int] | None = None,
    ) -> None:
        """Programs are built inside `compiling()`, which admits one thread at a time.

        `flags` gives, for some of `inputs` by their position there, the output that says if the run used it.
        """
        self._flags = flags or {}
        self.split = Split(program, inputs, outputs, watches_budget)
        self.output_count = len(program.outputs)
        self._compile, self._compiling = compile, compiling
        self._cache: dict[Hashable, Any] = {}

    def _cached(self, key: Hashable, build: Callable[[], Built]) -> Built:
        if key not in self._cache:
            with self._compiling():
                if key not in self._cache:
                    self._cache[key] = build()
        return self._cache[key]

    def backward_program(self, pattern: Pattern | None = None) -> Program:
        chosen = pattern or (True,) * len(self.split.positions[1])
        return self._cached(("program", chosen), lambda: self.split.backward_program(chosen))

    def __call__(
        self, feeds: Data, variables: Sequence[Value], scope: Scope = nullcontext
    ) -> tuple[Data, dict[int, Value]]:
        """Returns every output's data, and by position the outputs that are on the tape.

        The backward program runs inside `scope`.
        """
        split = self.split
        values = self._cached("forward", lambda: self._compile(split.forward_program))(*feeds)
        residuals = [*(feeds[split.positions[0][k]] for k in split.reused), *values[self.output_count :]]
        skipped = {k for k, position in self._flags.items() if not values[position]}
        # A Tensor's data is never written, but the caller may go on to change an ndarray.
        kept = [np.array(x) if isinstance(x, np.ndarray) and x.flags.writeable else x for x in feeds]

        def backward(grads: tape.Cotangents, wanted: list[bool]) -> list[Value]:
            tape.require_unchanged(variables[k] for k in split.reused)
            pattern = tuple(grad is not None for grad in grads)
            present = [grad for grad in grads if isinstance(grad, Constant)]
            if tape.mode.enabled:
                parts = self._backward_on_tape(pattern, kept, variables, present)
            else:
                run = self._cached(("backward", pattern), lambda: self._compile(self.backward_program(pattern)))
                with scope():
                    parts = [Constant(part) for part in run(*residuals, *(grad.data for grad in present))]
            used = self._cached(("used", pattern), lambda: split.used_inputs(pattern))
            return [part if used[k] and k not in skipped else tape.UNUSED for k, part in enumerate(parts)]

        node = tape.Node(variables, len(split.positions[1]), backward)
        return values, {k: tape.Variable(values[k], node, n) for n, k in enumerate(split.positions[1])}

    def _backward_on_tape(
        self, pattern: Pattern, feeds: Data, variables: Sequence[Value], grads: list[Constant]
    ) -> list[Value]:
        def build() -> DifferentiableProgram:
            inputs = [*self.split.positions[0], *range(len(feeds), len(feeds) + len(grads))]
            backward = self.split.differentiable_backward(pattern)
            return DifferentiableProgram(backward, inputs, range(len(variables)), self._compile, self._compiling)

        _, results = self._cached(("second", pattern), build)([*feeds, *(g.data for g in grads)], [*variables, *grads])
        return list(results.values())
