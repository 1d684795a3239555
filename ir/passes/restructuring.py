"""The rewrites of whole idioms. They come before gradients are taken, so that those gain too."""

from to_static.ir.core import Program
from to_static.ir.passes.columns import with_whole_columns
from to_static.ir.passes.first_terms import without_first_terms
from to_static.ir.passes.ranges import within_ranges
from to_static.ir.passes.reversals import with_shared_reversals
from to_static.ir.passes.selections import without_selections
from to_static.ir.passes.simplify import simplify
from to_static.ir.passes.whole_products import with_whole_products
from to_static.ir.passes.windows import with_windows


def restructured(program: Program, for_gradients: bool = False) -> Program:
    """This uses up a program that has been simplified."""
    rewrites = [without_first_terms, with_windows, within_ranges, without_selections, with_whole_products]
    for rewrite in rewrites + [with_whole_columns, with_shared_reversals] * for_gradients:
        if (rewritten := rewrite(program)) is not program:
            program = simplify(rewritten, keep_gradient_stops=for_gradients)
    return program
