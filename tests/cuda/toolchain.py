"""Compiles a kernel's source twice: with NVRTC for real GPUs, and with a C++ compiler for the emulated grid."""

import ctypes
import functools
import importlib.util
import os
import shutil
import subprocess
import uuid
from pathlib import Path

HERE = Path(__file__).parent
ARCHITECTURES = ("sm_80", "sm_90")
COMPILER = shutil.which("g++")
# With these checks, what C++ leaves undefined stops the process.
FLAGS = """-std=c++17 -shared -fPIC -pipe -w -nostdlib -ffp-contract=off
    -fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error"""
# The kernels that have run and that NVRTC has not yet seen, by their prelude and options.
_unchecked = {}


@functools.cache
def nvrtc():
    spec = importlib.util.find_spec("nvidia")
    folders = [] if spec is None else spec.submodule_search_locations
    for path in (path for folder in folders for path in Path(folder).glob("*/lib/libnvrtc.so.*")):
        ctypes.CDLL(str(next(path.parent.glob("libnvrtc-builtins.so.*"))), ctypes.RTLD_GLOBAL)
        return ctypes.CDLL(str(path))
    return None


def cubin(source, options, architecture):
    library, program, size = nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()
    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    # CuPy adds the last two.
    flags = [flag.encode() for flag in (*options, f"-arch={architecture}", "--device-as-default-execution-space")]
    kind = (
        "ProgramLog"
        if (failed := library.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags)))
        else "CUBIN"
    )
    getattr(library, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
    getattr(library, f"nvrtcGet{kind}")(program, result := ctypes.create_string_buffer(size.value))
    library.nvrtcDestroyProgram(ctypes.byref(program))
    assert not failed, result.value.decode()
    return result.raw


def _build(text, *flags):
    path = Path(os.environ["TO_STATIC_CACHE_DIR"], f"emulated-{uuid.uuid4()}.so")
    done = subprocess.run(
        [COMPILER, *FLAGS.split(), *flags, "-xc++", "-", "-o", path, "-lm", "-lc", "-lgcc"],
        input=text,
        text=True,
        capture_output=True,
    )
    assert not done.returncode, f"{done.stderr[:2000]}\n{text.partition('struct Arguments')[2]}"
    code = path.read_bytes()
    path.unlink()
    return code


@functools.cache
def scheduler():
    path = Path(os.environ["TO_STATIC_CACHE_DIR"], f"grid-{uuid.uuid4()}.so")
    path.write_bytes(_build((HERE / "grid.cpp").read_text(), "-O1"))
    return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


def emulated(source, options):
    """A shared library with `enter(words)`, `has_barriers` and `parameter_bytes`."""
    prelude, start, rest = source.partition("struct Arguments")
    _unchecked.setdefault((prelude, options), []).append(start + rest)
    is_table = "*__restrict__ table" in source
    return _build(
        f'#include "{HERE / "grid.h"}"\n{source}\n'
        f'extern "C" void enter(void *words) {{ fused({"" if is_table else "*"}(Arguments *)words); }}\n'
        f'extern "C" {{ int has_barriers = {source.count("across_team") - 1}, is_table = {int(is_table)}; }}\n'
        f'extern "C" {{ int parameter_bytes = sizeof(Arguments); }}',
    )


def check_with_nvrtc():
    """All at once, since starting NVRTC takes several times as long as a kernel does."""
    while _unchecked:
        (prelude, options), kernels = _unchecked.popitem()
        apart = (f"namespace k{k} {{\n{text.replace(' fused(', f' fused{k}(')}\n}}\n" for k, text in enumerate(kernels))
        source = prelude + "".join(apart)
        assert all(cubin(source, options, architecture).startswith(b"\x7fELF") for architecture in ARCHITECTURES)
