"""Native code for each primitive. `compiler` walks a program, and the other modules fill its table."""

from to_static.executor.cpu.lowerings import (
    cholesky,
    control,
    correlation,
    draws,
    effects,
    indexing,
    lapack,
    lists,
    matmul,
    parallel,
    reductions,
    shapes,
    sorting,
    sparse,
    splines,
    stores,
    ufuncs,
)
