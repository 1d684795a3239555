"""One random number at a time, from the very state that a NumPy `Generator` draws from."""

import numpy as np

from to_static.executor.cpu.llvm.branching import either, until_accepted
from to_static.executor.cpu.llvm.code import Argument, Code, Int, scalar_type
from to_static.executor.cpu.llvm.numbers import Number, Variable
from to_static.executor.cpu.runtime import ziggurat
from to_static.executor.cpu.runtime.generators import (
    BITGEN_WORDS,
    linked,
)
from to_static.ir import BOOL, FLOAT64, INT64

UINT32, UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
# Their state is a `bitgen_t` that is followed by the real one's address, a word, and whether that is still to be given.
_RESUMED = """
define internal i64 @resumed_word(ptr %self) nounwind {
  %flag = getelementptr i64, ptr %self, i64 7
  %is_waiting = load i64, ptr %flag
  store i64 0, ptr %flag
  %is_first = icmp ne i64 %is_waiting, 0
  br i1 %is_first, label %kept, label %fresh
kept:
  %place = getelementptr i64, ptr %self, i64 6
  %word = load i64, ptr %place
  ret i64 %word
fresh:
  %link = getelementptr ptr, ptr %self, i64 5
  %real = load ptr, ptr %link
  %state = load ptr, ptr %real
  %entry = getelementptr ptr, ptr %real, i64 1
  %next = load ptr, ptr %entry
  %drawn = call i64 %next(ptr %state)
  ret i64 %drawn
}
define internal double @resumed_double(ptr %self) nounwind {
  %link = getelementptr ptr, ptr %self, i64 5
  %real = load ptr, ptr %link
  %state = load ptr, ptr %real
  %entry = getelementptr ptr, ptr %real, i64 3
  %next = load ptr, ptr %entry
  %drawn = call double %next(ptr %state)
  ret double %drawn
}"""


def bit_length(x: Number) -> Number:
    return 64 - x.named(x.code.call("i64", "llvm.ctlz.i64", ("i64", x.text), ("i1", "false")))


def covering_mask(x: Number) -> Number:
    """The least of the form 2**k - 1 that is no less than a uint64."""
    return x.compare("eq", 0).where(0, x.like(2**64 - 1) >> ((64 - bit_length(x)) & 63))


def _range_of(low: Number, high: Number) -> tuple[Number, Number]:
    """Its start, and how far its end is from that, without signs."""
    unsigned = np.dtype(f"u{low.dtype.itemsize}")
    start, end = (x.convert("zext", unsigned) if x.dtype == BOOL else x.named(x.text, unsigned) for x in (low, high))
    return start, end - start


class Sampler:
    """Its methods are named as the generator's are."""

    def __init__(self, code: Code, state: str) -> None:
        self.code, self.state = code, state

    def sample(self, method: str, dtype: np.dtype, *parameters: Number) -> Number:
        return getattr(self, method)(*parameters)

    def up_to(self, most: Number) -> Number:
        """As a shuffle draws it."""
        raise NotImplementedError

    def _read(self, pointer: str, dtype: np.dtype) -> Number:
        return Number(self.code, self.code.load(scalar_type(dtype), pointer), dtype)


class GeneratorSampler(Sampler):
    # Whether a bounded integer is found by masking and rejecting, and not by Lemire's multiplication.
    is_masked = False

    def __init__(self, code: Code, state: str) -> None:
        super().__init__(code, state)
        self.bitgen = state
        # The bits that narrow integers have left over, within one call of NumPy's.
        self._leftover = code.variable("i32", 0), code.variable("i32", 0)

    def call(self, name: str, dtype: np.dtype | None, *arguments: Number | Argument) -> Number:
        given = [(x.type, x.text) if isinstance(x, Number) else x for x in arguments]
        result = "void" if dtype is None else scalar_type(dtype)
        text = self.code.call(result, linked(f"random_{name}"), ("ptr", self.bitgen), *given, attributes="nounwind")
        return Number(self.code, text, INT64 if dtype is None else dtype)

    def sample(self, method: str, dtype: np.dtype, *parameters: Number) -> Number:
        if dtype == np.float32:
            return self.call(f"{'standard_uniform' if method == 'random' else method}_f", dtype, *parameters)
        return getattr(self, method)(*parameters) if hasattr(self, method) else self.call(method, dtype, *parameters)

    def _next(self, name: str, dtype: np.dtype) -> Number:
        code, position = self.code, BITGEN_WORDS.index(name)
        state, function = code.load("ptr", self.bitgen), code.load("ptr", code.offset(self.bitgen, "ptr", position))
        return Number(code, code.let(f"call {scalar_type(dtype)} {function}(ptr {state}) nounwind"), dtype)

    def random(self) -> Number:
        return self._next("next_double", FLOAT64)

    def standard_normal(self) -> Number:
        """The usual case is written here, with no branch on the sign. NumPy is given any other word to start from."""
        if (tables := ziggurat.tables()) is None:
            return self.call("standard_normal", FLOAT64)
        code, word = self.code, self._next("next_uint64", UINT64)
        layer, magnitude = (
            word & (ziggurat.LAYERS - 1),
            (word >> (ziggurat.SIGN_BIT + 1)) & (2**ziggurat.MAGNITUDE_BITS - 1),
        )
        width, limit = (
            self._read(code.offset(code.module.constant(table.tobytes()), "i64", layer.text), dtype)
            for table, dtype in zip(tables, (FLOAT64, UINT64))
        )
        sign = (word >> ziggurat.SIGN_BIT) << 63
        result = Variable(((magnitude.convert("sitofp", FLOAT64) * width).bits() ^ sign).convert("bitcast", FLOAT64))
        with code.when(magnitude.compare("ge", limit).text, rare=True):
            result.set(self._resumed(word).call("standard_normal", FLOAT64))
        return result.get()

    def _resumed(self, word: Number) -> "GeneratorSampler":
        """On a `bitgen_t` that gives this word once more, and then goes on with the real one."""
        code, stand_in = self.code, self.code.slot("[8 x i64]")
        code.module.declarations.setdefault("resumed", _RESUMED)
        parts = [stand_in, "@resumed_word", "null", "@resumed_double", "null", self.bitgen]
        for position, (type, part) in enumerate([*(("ptr", x) for x in parts), ("i64", word.text), ("i64", "1")]):
            code.store(type, part, code.offset(stand_in, "i64", position))
        return GeneratorSampler(code, stand_in)

    def binomial_setup(self) -> Argument:
        """Room for NumPy's `binomial_t`, which keeps what the last parameters needed. Its first int says if it does."""
        slot = self.code.slot("[32 x i64]")
        self.code.slots.append(f"store i64 0, ptr {slot}")
        return "ptr", slot

    def binomial(self, n: Number, p: Number) -> Number:
        return self.call("binomial", INT64, p, n, self.binomial_setup())

    def up_to(self, most: Number) -> Number:
        return self.call("interval", INT64, most)

    def flag(self) -> Argument:
        return "i1 zeroext", str(self.is_masked).lower()

    def fill_integers(self, low: Number, high: Number, count: Int, target: str) -> None:
        name, bounds = "bool" if low.dtype.kind == "b" else f"u{low.dtype.name.lstrip('u')}", _range_of(low, high)
        given = [(x.type + " zeroext" * (x.dtype.itemsize < 4), x.text) for x in bounds]
        self.call(f"bounded_{name}_fill", None, *given, ("i64", count), self.flag(), ("ptr", target))

    def integers(self, low: Number, high: Number) -> Number:
        start, span = _range_of(low, high)
        is_boolean, unsigned = low.dtype.kind == "b", span.dtype
        wide = span if unsigned == UINT64 else span.convert("zext", UINT64)
        if unsigned.itemsize >= 4:
            offset = self._bounded(wide)
            return low + (offset if unsigned == UINT64 else offset.convert("trunc", unsigned))
        narrow = [(f"{x.type} zeroext", x.text) for x in (start, span, covering_mask(wide).convert("trunc", unsigned))]
        name, leftover = "bool" if is_boolean else unsigned.name, [("ptr", slot) for slot in self._leftover]
        result = self.call(f"buffered_bounded_{name}", unsigned, *narrow, self.flag(), *leftover)
        return result.compare("ne", 0) if is_boolean else low.named(result.text)

    def _bounded(self, span: Number) -> Number:
        """The usual case is written here, where LLVM can see a constant span."""

        def multiplied() -> tuple[Number, Number]:
            product = self._next("next_uint32", UINT32).convert("zext", UINT64) * (span + 1)
            rest = product & 0xFFFFFFFF
            is_fair = either(
                rest > span,
                lambda: rest > span,
                lambda: rest.compare("ge", (0xFFFFFFFF - span).instruction("urem", span + 1)),
            )
            return product >> 32, is_fair

        def masked() -> tuple[Number, Number]:
            bits = self._next("next_uint32", UINT32).convert("zext", UINT64) & covering_mask(span)
            return bits, bits.compare("le", span)

        return either(
            (span - 1) < 0xFFFFFFFE,
            lambda: until_accepted(self.code, masked if self.is_masked else multiplied),
            lambda: self.call("bounded_uint64", UINT64, span.like(0), span, covering_mask(span), self.flag()),
        )
