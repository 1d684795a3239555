"""Random draws, made from the stream as NumPy makes them. Their parameters are already checked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Constant, Value
from to_static.ir.ops.control import active_builder, add_loop, cond, loop_body
from to_static.ir.ops.elementwise import cast, eq, maximum, stop_gradient, where
from to_static.ir.ops.indexing import flip, gather, narrow, nonzero, read, scatter, update
from to_static.ir.ops.reductions import reduce, reduce_sum, scan
from to_static.ir.ops.shapes import broadcast, concat, full, iota, reshape
from to_static.ir.ops.sizes import Index, as_value, dim, larger, product, smaller
from to_static.ir.ops.sorting import searchsorted
from to_static.ir.primitives import draws
from to_static.ir.types import FLOAT64, INT64


class Stream(NamedTuple):
    """A generator: its `id`, and which of the three classes it is of."""

    identity: Value
    source: str

    def draw(
        self, name: str, sizes: Sequence[Index], *parameters: Value, result: np.dtype = FLOAT64, **options: object
    ) -> Value:
        """Each parameter is a scalar, or has the shape that the primitive takes."""
        how = {"method": name, "arity": len(parameters), "dtype": result, "options": tuple(options.items())}
        return bind(draws.draw, self.identity, *parameters, *map(as_value, sizes), source=self.source, **how)

    def each(
        self, name: str, sizes: Sequence[Index], *parameters: Value, result: np.dtype = FLOAT64, **options: object
    ) -> Value:
        """One draw for each element. The parameters broadcast to the sizes."""
        spread = (broadcast(x, sizes) if x.ndim else x for x in parameters)
        return self.draw(name, sizes, *spread, result=result, **options)

    def below(self, count: Index, sizes: Sequence[Index] = ()) -> Value:
        return self.draw("integers", sizes, as_value(0), as_value(count - 1), result=INT64)

    def order(self, *sizes: Index) -> Value:
        return self.draw("order", sizes, result=INT64)

    def weighted(self, weights: Value, sizes: Sequence[Index]) -> Value:
        """Positions, with replacement."""
        totals = scan("add", stop_gradient(weights), 0)
        return searchsorted(totals / read(totals, [dim(totals, 0) - 1]), self.draw("random", sizes), "right")

    def weighted_subset(self, weights: Value, count: Index) -> Value:
        """Each round draws as many as are missing, and keeps the first of each position that is new."""
        initial = [as_value(0), full([count], 0, INT64), stop_gradient(weights)]
        body = loop_body(None, [value.type for value in initial])
        with active_builder().inside(body.block):
            done, chosen, left = body.carried
            drawn, turns = self.weighted(left, [count - done]), iota(count - done)
            first_turn = scatter(full([dim(left, 0)], as_value(count)), [drawn], turns, "minimum")
            new = gather(drawn, nonzero(eq(gather(first_turn, [drawn]), turns)))
            chosen, done = update(chosen, [(done, dim(new, 0), 1)], new), done + dim(new, 0)
            body.close(done < count, [done, chosen, scatter(left, [new], Constant(0.0))])
        return reshape(add_loop(None, count > 0, initial, body).final[1], [count])

    def dirichlet(self, alpha: Value, sizes: Sequence[Index]) -> Value:
        rows, count = product(sizes), dim(alpha, 0)

        def from_gammas() -> list[Value]:
            gammas = self.each("standard_gamma", [rows, count], alpha)
            # A scan adds in NumPy's order.
            return [gammas * (1 / narrow(scan("add", gammas, 1), 1, count - 1, 1))]

        def by_breaking_a_stick() -> list[Value]:
            tails = flip(scan("add", flip(alpha, 0), 0), 0)
            breaks = smaller(reduce_sum(cast(tails > 0, INT64)), count - 1)
            # `beta` takes no zero, and gives the same for the least number above it.
            shapes = (maximum(narrow(x, 0, start, breaks), 5e-324) for x, start in ((alpha, 0), (tails, 1)))
            shares = self.each("beta", [rows, breaks], *shapes)
            parts = [shares, full([rows, larger(count - 1 - breaks, 0)], 0.0, FLOAT64), full([rows, 1], 1.0, FLOAT64)]
            shares = reshape(concat(parts, 1), [rows, count])
            left = scan("mul", concat([parts[2], 1 - narrow(shares, 1, 0, count - 1)], 1), 1)
            return [where(read(tails, [0]) > 0, reshape(left, [rows, count]) * shares, 0.0)]

        # Gammas of such small shapes would all round to zero.
        are_small = self.source == draws.GENERATOR and reduce("minimum", alpha < 0.1)
        return reshape(cond(are_small, by_breaking_a_stick, from_gammas)[0], [*sizes, count])
