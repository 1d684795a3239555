"""Gives an address to every name that machine code uses and does not define.

LLVM's linker leaves a name that it cannot find as a null pointer, and says nothing. Code generation adds names of its
own, such as `memset` and `__chkstk`, so they are read from the object file.
"""

import ctypes
import functools
import struct
import sys
from collections.abc import Iterable, Iterator

import llvmlite.binding as llvm

from to_static.ir import ConversionError

USE_THE_INTERPRETER = 'Pass `backend="interpreter"` to `to_static`, or set TO_STATIC_BACKEND=interpreter.'
# The linker itself defines this one.
_defined = {"_GLOBAL_OFFSET_TABLE_"}
# Windows' C library has these only as inline functions of its headers.
_OTHER_NAMES = {"hypotf": "_hypotf"}


def define(name: str, address: int | None) -> str:
    if not address:
        raise ConversionError(f"native code needs `{name}`, which the libraries here lack", USE_THE_INTERPRETER)
    llvm.add_symbol(name, address)
    _defined.add(name)
    return name


def define_from(libraries: Iterable[ctypes.CDLL], name: str) -> str:
    found = (getattr(library, each, None) for library in libraries for each in (name, _OTHER_NAMES.get(name, name)))
    return define(name, ctypes.cast(next(filter(None, found), 0), ctypes.c_void_p).value)


@functools.cache
def _system_libraries() -> list[ctypes.CDLL]:
    """Elsewhere `pythonapi` is the whole process. On Windows that has several C libraries, and Python's comes first."""
    others = ["ucrtbase", "kernel32", "ntdll"] if sys.platform == "win32" else []
    return [ctypes.pythonapi, *map(ctypes.CDLL, others)]


def _text_at(code: bytes, start: int) -> str:
    return code[start : code.index(0, start)].decode()


def _undefined_in_elf(code: bytes) -> Iterator[str]:
    table, header_bytes, count = struct.unpack_from("<40xQ10xHH", code)
    sections = [struct.unpack_from("<4xI16xQQI", code, table + k * header_bytes) for k in range(count)]
    for kind, start, size, link in sections:
        if kind == 2:  # SHT_SYMTAB
            for name, section in struct.iter_unpack("<I2xH16x", code[start : start + size]):
                if name and not section:
                    yield _text_at(code, sections[link][1] + name)


def _undefined_in_mach_o(code: bytes) -> Iterator[str]:
    position = 32
    for _ in range(struct.unpack_from("<16xI", code)[0]):
        command, size = struct.unpack_from("<II", code, position)
        if command == 2:  # LC_SYMTAB
            start, count, names = struct.unpack_from("<8xIII", code, position)
            for name, kind in struct.iter_unpack("<IB11x", code[start : start + 16 * count]):
                if kind == 1:  # N_UNDF | N_EXT
                    yield _text_at(code, names + name).removeprefix("_")
        position += size


def undefined_in(code: bytes) -> Iterator[str]:
    """The JIT's object files are Mach-O on macOS, and otherwise ELF, on Windows too."""
    return _undefined_in_elf(code) if code.startswith(b"\x7fELF") else _undefined_in_mach_o(code)


def resolve(code: bytes) -> None:
    for name in undefined_in(code):
        if name not in _defined:
            define_from(_system_libraries(), name)
