"""A Tensor's elements as text, laid out as Paddle's are."""

import numpy as np

_LINE_WIDTH = 80
# Of more elements than this, only the ends of each axis are shown.
_MOST_SHOWN = 1000
_END = 3


def _number(x: np.generic) -> str:
    if isinstance(x, np.complexfloating):
        return f"({x.real:.8f}{x.imag:+.8f}j)"
    if isinstance(x, np.integer | np.bool_):
        return str(x)
    return f"{x:.0f}." if np.ceil(x) == x else f"{x:.8f}"


def elements_text(data: np.ndarray, indent: int) -> str:
    data = data.astype(np.float32) if data.dtype.name == "bfloat16" else data
    ends = [np.r_[:_END, size - _END : size] if size > 2 * _END else np.arange(size) for size in data.shape]
    # The ends alone decide the width, even where the rest is shown.
    sample = np.ravel(data[np.ix_(*ends)])
    width, has_signs = max(map(len, map(_number, sample)), default=0), any(x < 0 for x in sample)

    def text(part: np.ndarray, indent: int) -> str:
        if not part.ndim:
            digits = _number(part.flat[0])
            has_room = has_signs and len(digits) < width and not part < 0
            return (" " * has_room + digits).ljust(width)
        is_cut = data.size > _MOST_SHOWN and len(part) > 2 * _END
        rows = [text(part[k, ...], indent + 1) for k in (ends[-part.ndim] if is_cut else range(len(part)))]
        if is_cut:
            rows.insert(_END, "...")
        if part.ndim == 1:
            count = max(1, (_LINE_WIDTH - indent) // (width + 2))
            rows = [", ".join(rows[start : start + count]) for start in range(0, len(rows), count)]
        separator = "," + "\n" * max(1, part.ndim - 1) + " " * (indent + 1)
        return f"[{separator.join(rows)}]"

    return text(data, indent)
