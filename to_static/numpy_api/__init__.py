"""NumPy for stand-ins. Importing this fills the registry and gives the stand-ins their methods.

`dispatch` sends a call to one of our `functions/`, or else to `declared`. All of them read their `arguments/` alike.
"""

from to_static.numpy_api import methods
from to_static.numpy_api.functions import (
    convolutions,
    creation,
    factorizations,
    fft,
    histograms,
    joining,
    linalg,
    manipulation,
    numerics,
    polynomials,
    quantiles,
    reductions,
    scipy_linalg,
    sets,
    sorting,
)
