"""The samplers of Python's `random`."""

import math

from to_static.executor.cpu.llvm.branching import either, until_accepted
from to_static.executor.cpu.llvm.code import Argument, Code
from to_static.executor.cpu.llvm.numbers import Number, from_libm
from to_static.executor.cpu.llvm.samplers import UINT32, UINT64, Sampler, bit_length
from to_static.executor.cpu.runtime.generators import TWISTER_WORDS
from to_static.ir import BOOL, FLOAT64, INT64


class PythonSampler(Sampler):
    """The Mersenne Twister of Matsumoto and Nishimura."""

    def _word(self, position: Number) -> str:
        return self.code.offset(self.state, "i32", (position + 1).text)

    def _twist(self) -> None:
        with self.code.uninterrupted(), self.code.loop(TWISTER_WORDS) as index:
            here = Number(self.code, str(index), INT64)
            ahead = ((moved := here + k, moved - TWISTER_WORDS) for k in (0, 1, 397))
            own, following, far = (self._read(self._word((b < 0).where(a, b)), UINT32) for a, b in ahead)
            mixed = (own & 0x80000000) | (following & 0x7FFFFFFF)
            self.code.store("i32", (far ^ (mixed >> 1) ^ (-(mixed & 1) & 0x9908B0DF)).text, self._word(here))

    def _next(self) -> Number:
        code, module = self.code, self.code.module
        if "twist" not in module.declarations:
            module.declarations["twist"] = ""
            PythonSampler(apart := Code(module), "%state")._twist()
            apart.finish("internal i32 @twist(ptr %state) noinline")
        # Read once, so that it stays in range whatever another thread does.
        position = Number(code, code.let(f"load volatile i32, ptr {self.state}"), UINT32)
        with code.when((is_spent := position.compare("ge", TWISTER_WORDS)).text, rare=True):
            code.let(f"call i32 @twist(ptr {self.state})")
        position = is_spent.where(0, position)
        code.store("i32", (position + 1).text, self.state)
        word = self._read(self._word(position.convert("zext", INT64)), UINT32)
        word ^= word >> 11
        word ^= (word << 7) & 0x9D2C5680
        word ^= (word << 15) & 0xEFC60000
        return (word ^ (word >> 18)).convert("zext", UINT64)

    def random(self) -> Number:
        return (((self._next() >> 5) << 26) | (self._next() >> 6)).convert("sitofp", FLOAT64) * 2.0**-53

    def getrandbits(self, count: Number) -> Number:
        """From 1 to 63 of them."""
        first = self._next()
        bits = either(count > 32, lambda: first | (self._next() >> (64 - count)) << 32, lambda: first >> (32 - count))
        return bits.named(bits.text, INT64)

    def up_to(self, most: Number) -> Number:
        count = bit_length(most + 1)
        return until_accepted(self.code, lambda: (bits := self.getrandbits(count), bits.compare("le", most)))

    def integers(self, low: Number, high: Number) -> Number:
        return low + self.up_to(high - low)

    def gauss(self, generator: str) -> Number:
        """By Box and Muller. The second of each pair waits in an attribute, which only Python's C API can reach."""
        code, name = self.code, ("ptr", self.code.module.constant(b"gauss_next\0"))

        def keep(*value: Argument) -> None:
            """None, or a float."""
            made = code.call("ptr", "PyFloat_FromDouble", *value) if value else "@_Py_NoneStruct"
            code.call("i32", "PyObject_SetAttrString", ("ptr", generator), name, ("ptr", made))
            code.call("void", "Py_DecRef", ("ptr", made if value else "null"))

        def waiting() -> Number:
            number = Number(code, code.call("double", "PyFloat_AsDouble", ("ptr", kept)), FLOAT64)
            keep()
            return number

        def fresh() -> Number:
            angle, radius = self.random() * math.tau, (-2 * from_libm("log", 1 - self.random())).intrinsic("sqrt")
            keep(("double", (from_libm("sin", angle) * radius).text))
            return from_libm("cos", angle) * radius

        lock = code.call("i32", "PyGILState_Ensure")
        code.module.declarations["none"] = "@_Py_NoneStruct = external global i8"
        kept = code.call("ptr", "PyObject_GetAttrString", ("ptr", generator), name)
        result = either(Number(code, code.let(f"icmp eq ptr {kept}, @_Py_NoneStruct"), BOOL), fresh, waiting)
        code.call("void", "Py_DecRef", ("ptr", kept))
        code.call("void", "PyGILState_Release", ("i32", lock))
        return result
