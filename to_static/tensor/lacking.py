"""What is said of a name that Paddle may have, and we do not."""

import difflib
import dis
import sys
from collections.abc import Callable, Iterable, Mapping

# Where the nearest spelling is not the nearest in meaning.
_INSTEAD = {
    "fc": "nn.Linear", "Model": "a loop over an io.DataLoader", "summary": "print(layer)", "as_strided": "unfold",
    "save_inference_model": "jit.save", "load_inference_model": "jit.load", "py_func": "callback", "Variable": "Tensor",
    "transpose_": "transpose", "t_": "t", "cast_": "cast", "resize_": "reshape", "set_": "set_value",
    "to_dlpack": "Tensor.__dlpack__", "from_numpy": "to_tensor", "Print": "print", "LazyGuard": "nn.Layer",
}  # fmt: skip


class Lacking(AttributeError):
    """Its text is found only when it is shown, since `hasattr` asks often."""

    def __init__(self, owner: str, name: str, known: Callable[[], Iterable[str]]) -> None:
        super().__init__(owner, name)
        self._known = known

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return AttributeError, (str(self),)

    def __str__(self) -> str:
        owner, name = self.args
        text = f"{'module ' * ('.' in owner or owner == 'to_static')}'{owner}' has no attribute '{name}'"
        if name.startswith("_"):
            return text
        known = {each.lower(): each for each in self._known() if not each.startswith("_")}
        close = [known[each] for each in difflib.get_close_matches(name.lower(), known, 1, 0)]
        nearest = "".join(f" The nearest is `{each}`." for each in ([_INSTEAD[name]] if name in _INSTEAD else close))
        return f"{text}. If Paddle has it, to_static does not implement it.{nearest}"


def lacking_in(
    module: str, known: Callable[[], Iterable[str]], served: Mapping[str, object]
) -> Callable[[str], object]:
    """The module's `__getattr__`, which also gives the `served` names."""

    def lacking(name: str) -> object:
        if name in served:
            return served[name]
        error, caller = Lacking(module, name, known), sys._getframe(1)
        # `from ... import` would put its own words in place of an AttributeError's.
        if dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM" and f"{module}.{name}" not in sys.modules:
            raise ImportError(str(error), name=module)
        raise error

    return lacking
