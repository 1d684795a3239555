"""Where the releases of NumPy differ. The one that is installed is asked, so no number need be known."""

from collections.abc import Callable

import numpy as np


def _raises(error: type[Exception], call: Callable[[], object]) -> bool:
    try:
        call()
    except error:
        return True
    return False


_LONGEST = np.array([2**63 - 1], "m8[s]")
WHERE_WRAPS_PYTHON_INTS = not _raises(OverflowError, lambda: np.where(True, np.uint8(0), -1))
# Whether `ufunc.at` and `ufunc.outer` promote a Python number as a plain call of the ufunc does.
AT_HAS_WEAK_NUMBERS = _raises(OverflowError, lambda: np.add.at(np.zeros(1, "u1"), [0], 300))
OUTER_HAS_WEAK_NUMBERS = np.add.outer(1, np.ones(1, "u1")).dtype == np.uint8
SUBCLASSES_ARE_WEAK = (np.ones(1, "f4") * type("Length", (float,), {})()).dtype == np.float32
CLIP_TAKES_ANY_INT = not _raises(OverflowError, lambda: np.ones(1, "u1").clip(-1))
EMPTY_MATRICES_HAVE_NORMS = not _raises(ValueError, lambda: np.linalg.norm(np.ones((1, 0)), 1))
INVERSE_ALONG_AN_AXIS_IS_FLAT = np.unique([[0]], return_inverse=True, axis=0)[1].ndim == 1
ALL_TAKES_A_DTYPE = not _raises(TypeError, lambda: np.ones(1).all(None, None, None, False))  # type: ignore[call-overload]
EIGENVALUES_CAN_BE_REAL = np.linalg.eigvals([[1.0]]).dtype.kind == "f"
BINS_MAY_BE_NAN = not _raises(ValueError, lambda: np.digitize(0, [0, 1, np.nan]))
SPARSE_GRIDS_ARE_A_LIST = isinstance(np.meshgrid([0], sparse=True, copy=False), list)
TIME_ARITHMETIC_IS_CHECKED = _raises(OverflowError, lambda: _LONGEST + _LONGEST)
TIME_CASTS_ARE_CHECKED = _raises(OverflowError, lambda: _LONGEST.astype("m8[ns]"))
