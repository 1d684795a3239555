"""Finds a function's syntax tree, and proves that it is the text that the live code was compiled from."""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import inspect
import itertools
import linecache
import sys
import tokenize
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

Definition = ast.FunctionDef | ast.Lambda

_remembered: dict[str, str] = {}
# Texts that came with pickled functions, and the names of their files, which cloudpickle may drop.
_received: dict[str, str] = {}
# How a method is loaded depends on the imports around a function, so these do not count.
_IGNORED = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}


class SourceUnavailable(Exception):
    """The message says why."""


def remember_source(function: FunctionType) -> None:
    """Keep the file's text now, since it may be edited before the function is first called."""
    if text := _read(function.__code__.co_filename):
        if _remembered.setdefault(file := function.__code__.co_filename, text) != text:
            # The module has been reloaded, and errors should quote its new lines.
            _remembered[file] = text
            linecache.checkcache(file)


def source_text(function: FunctionType) -> dict[str, str]:
    """The text of the function's file, if there is one, with its name, for `remember_texts` in another process."""
    return dict.fromkeys(itertools.islice(_candidate_texts(function), 1), function.__code__.co_filename)


def remember_texts(texts: dict[str, str]) -> None:
    _received.update(texts)


def file_of(function: FunctionType) -> str:
    file = function.__code__.co_filename
    for text in reversed(list(_received)) if file.startswith("<") else ():
        if _definition_in(text, function.__code__) is not None:
            return _received[text]
    return file


class Found(NamedTuple):
    definition: Definition
    # Of the class that mangles its private names.
    class_name: str | None
    # The same instructions as the live code, with the text's line numbers.
    code: CodeType


def _definition_in(text: str, code: CodeType, has_moved: bool = False) -> Found | None:
    by_line = _definitions(text)
    for line in by_line if has_moved else [code.co_firstlineno]:
        for node, class_name in by_line.get(line, []):
            if getattr(node, "name", "<lambda>") == code.co_name and (twin := _twin(node, class_name, line, code)):
                return Found(node, class_name, twin)
    return None


def find_definition(function: FunctionType) -> Found:
    code, found_text = function.__code__, False
    # `%autoreload` compiles an edited function by itself, so that its lines count from 1.
    for has_moved in (False, True):
        for text in _candidate_texts(function):
            found_text = True
            if (found := _definition_in(text, code, has_moved)) is not None:
                if has_moved:
                    linecache.checkcache(code.co_filename)
                return found
    if found_text and not code.co_filename.startswith("<"):
        raise SourceUnavailable(f"{code.co_filename} has changed since `{code.co_name}` was imported")
    raise SourceUnavailable(f"the source of `{code.co_name}` is not available")


def _read(file: str) -> str:
    try:
        with tokenize.open(file) as stream:
            return stream.read()
    except (OSError, SyntaxError, ValueError):
        return ""


def _candidate_texts(function: FunctionType) -> Iterator[str]:
    file = function.__code__.co_filename
    if file in _remembered:
        yield _remembered[file]
    if lines := linecache.getlines(file, function.__globals__):
        yield "".join(lines)
    if text := _read(file):
        yield text
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        yield from sys.orig_argv[1:]
    yield from reversed(list(_received))
    if file.startswith("<") and (shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()):
        # `%%time` and its like compile the rest of their cell, and keep no text of it.
        cells = shell.history_manager.input_hist_raw[::-1] if shell.history_manager else []
        yield from (shell.transform_cell(cell.partition("\n")[2]) for cell in cells if cell.startswith("%%"))


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[int, list[tuple[Definition, str | None]]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            pending: list[tuple[ast.AST, str | None]] = [(ast.parse(text.lstrip("\ufeff")), None)]
    except (SyntaxError, ValueError):
        return {}
    by_line: dict[int, list[tuple[Definition, str | None]]] = {}
    while pending:
        node, class_name = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(item.lineno for item in [node, *getattr(node, "decorator_list", [])])
            by_line.setdefault(first, []).append((node, class_name))
        inner = node.name if isinstance(node, ast.ClassDef) else class_name
        pending.extend((child, inner) for child in ast.iter_child_nodes(node))
    return by_line


def _twin(node: Definition, class_name: str | None, line: int, code: CodeType) -> CodeType | None:
    """What the definition compiles to, if that means the same as `code`."""
    names = [name for name in code.co_freevars if name != "__class__" or not class_name]
    module: Any = ast.parse(f"def outer({', '.join(names)}):\n class {class_name or 'Outer'}: pass")
    holder = module.body[0].body[0] if class_name else module.body[0]
    holder.body = [node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node)]
    # The name that is defined here would otherwise become a variable of `outer`.
    if (defined := class_name or code.co_name).isidentifier() and defined not in names:
        module.body[0].body.insert(0, ast.parse(f"global {defined}").body[0])
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return None
    place = code.co_name, line
    candidates = [each for each in nested_code(compiled) if (each.co_name, each.co_firstlineno) == place]
    if any("@pytest_ar" in inner.co_names for inner in nested_code(code)):
        # pytest recompiles asserts, from this same file, so only the names can be compared.
        has_names = any(set(each.co_names) - {"AssertionError"} <= set(code.co_names) for each in candidates)
        return code if has_names and line == code.co_firstlineno else None
    # A lambda's default may hold another lambda; the definition itself is the last to be compiled.
    outermost = [c for c in candidates if not any(c is x for other in candidates for x in list(nested_code(other))[1:])]
    return outermost[-1] if outermost and _meaning(outermost[-1]) == _meaning(code) else None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _meaning(code: CodeType) -> Any:
    steps: list[tuple[str, Any]] = []
    position = {}
    for instruction in dis.get_instructions(code):
        position[instruction.offset] = len(steps)
        if instruction.opname not in _IGNORED:
            steps.append((instruction.opname.replace("LOAD_METHOD", "LOAD_ATTR"), instruction))

    def operand(instruction: dis.Instruction) -> Any:
        value = code.co_consts[instruction.arg or 0] if instruction.opcode in dis.hasconst else instruction.argval
        if instruction.opcode in dis.hasjrel:
            return position[value]
        if isinstance(value, CodeType):
            return _meaning(value)
        if not code.co_flags & inspect.CO_OPTIMIZED and value == code.co_qualname:
            value = code.co_name  # The body of a class says where it stands.
        return value if isinstance(value, frozenset) else repr(value)

    count = code.co_argcount + code.co_kwonlyargcount
    signature = code.co_varnames[:count], code.co_argcount, code.co_posonlyargcount, code.co_flags & 0xC
    return signature, [(name, operand(instruction)) for name, instruction in steps]
