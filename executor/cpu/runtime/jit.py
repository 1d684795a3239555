"""From LLVM text to callable machine code."""

import collections
import functools
import os
import re
import threading
from collections.abc import Callable
from typing import TypeVar

import llvmlite
import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from to_static.executor import disk_cache
from to_static.executor.cpu.runtime import symbols
from to_static.ir import ConversionError
from to_static.ir.text import dump

# How many modules were compiled, how many of those without optimising, and how many came from the disk cache.
counts: collections.Counter[str] = collections.Counter()
lock = threading.RLock()
# Code and constants are mapped separately, and can land too far apart for the small model.
_CODE_MODEL = "jitdefault"
Output = TypeVar("Output")
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]


class Target:
    """This machine, less the features whose names start with one of `masked`."""

    def __init__(self, masked: tuple[str, ...]) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
        try:
            llvm.check_jit_execution()
        except OSError as error:
            cause = f"the system does not let this process run code that it generates ({os.strerror(error.args[0])})"
            raise ConversionError(cause, symbols.USE_THE_INTERPRETER) from None
        try:
            features = dict(llvm.get_host_cpu_features())
        except RuntimeError:
            features = {}
        features = {name: present and not name.startswith(masked) for name, present in features.items()}
        self.triple = llvm.get_process_triple()
        self.is_x86 = self.triple.startswith("x86_64")
        self.is_arm = self.triple.startswith(("aarch64", "arm64"))
        self.cpu = llvm.get_host_cpu_name()
        self.features = ",".join("-+"[present] + name for name, present in sorted(features.items()))
        self.vector_bytes = 64 if features.get("avx512vl") else 32 if features.get("avx2") else 16
        self.registers = 16 if self.is_x86 and self.vector_bytes < 64 else 32

    def machine(self) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, opt=2, codemodel=_CODE_MODEL, jit=True)


_target = functools.cache(Target)


def target() -> Target:
    return _target(tuple(filter(None, os.environ.get("TO_STATIC_MASK_FEATURES", "").split(","))))


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine, level: int) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    try:
        passes.run(module, builder)
    finally:
        # llvmlite's own `close` finds the empty `_dispose` of another base class first, and frees nothing.
        NewPassManager._dispose(passes)
        passes.detach()


def _emitted(text: str, level: int, emit: Callable[[llvm.TargetMachine, llvm.ModuleRef], Output]) -> Output:
    machine = target().machine()
    if "-apple-" in target().triple:
        # Apple's ABI wants a frame record in each function that calls another.
        text = re.sub(r"(?m)^(define .*)\{$", r'\1 "frame-pointer"="non-leaf" {', text)
    # A context keeps every constant and loop hint that it has seen, so each module has its own.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target().triple, str(machine.target_data)
        module.verify()
        _optimise(module, machine, level)
        try:
            module.verify()
        except RuntimeError:
            # The optimiser broke the module, and LLVM aborts the process when it is asked to emit such a one.
            if not level:
                raise
        else:
            return emit(machine, module)
    counts["unoptimised"] += 1
    return _emitted(text, 0, emit)


class Library:
    """Machine code, which lives as long as this object. With a `title`, `TO_STATIC_DUMP` shows it."""

    def __init__(self, text: str, level: int = 2, title: str | None = None) -> None:
        with lock:
            here = target()
            if title is not None:
                dump.show("llvm", title, text)
                if dump.is_wanted("asm"):
                    dump.show("asm", title, _emitted(text, level, llvm.TargetMachine.emit_assembly))
            key = "\n".join([llvmlite.__version__, here.triple, here.cpu, here.features, _CODE_MODEL, str(level), text])
            code = disk_cache.load(key)
            counts["compiled" if code is None else "loaded"] += 1
            if code is None:
                disk_cache.store(key, code := _emitted(text, level, llvm.TargetMachine.emit_object))
            symbols.resolve(code)
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), here.machine())
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with lock:
            return self._engine.get_function_address(name) or self._engine.get_global_value_address(name)
