"""Compiles the rewritten tree into a function that shares the original's globals and cells."""

import ast
import copy
import inspect
import warnings
import weakref
from collections.abc import Mapping
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple, TypeGuard

import gast

from to_static.rewrite import generators, machines, nodes
from to_static.rewrite.desugar import Desugar
from to_static.rewrite.scopes import Scope
from to_static.rewrite.source import SourceUnavailable, file_of, find_definition, nested_code
from to_static.rewrite.statements import FunctionRewriter

# Spare constants that mark generated code.
_FUNCTION, _BLOCK = "<to_static function>", "<to_static block>"
_STEPPING = "<stepping>"

# Equal code from two files must not share an entry, so the file is part of the key.
_compiled: weakref.WeakKeyDictionary[CodeType, dict[tuple[str, str], tuple[CodeType, str]]] = (
    weakref.WeakKeyDictionary()
)
_suited: weakref.WeakKeyDictionary[CodeType, dict[str, bool]] = weakref.WeakKeyDictionary()


def is_local_function(item: object) -> TypeGuard[FunctionType]:
    """Whether rewritten code made it."""
    return isinstance(item, FunctionType) and is_rewritten(item.__code__)


def is_rewritten(code: CodeType) -> bool:
    return bool(code.co_consts) and (code.co_consts[-1] is _FUNCTION or code.co_consts[-1] is _BLOCK)


def is_block(code: CodeType) -> bool:
    """Whether this is part of a rewritten function, not a function that the user wrote."""
    return bool(code.co_consts) and code.co_consts[-1] is _BLOCK


def may_jump_out(block: CodeType) -> bool:
    """Whether there is a `break` or a `return` anywhere inside it."""
    return any("break_" in code.co_names or "return_" in code.co_names for code in nested_code(block))


class Origin(NamedTuple):
    """What a rewritten function was made from.

    Its code is None if it is the outermost one, or if another on that line has the same name.
    """

    code: CodeType | None
    is_annotated: bool
    # For a generator that was defined in another function: its definition, and the name of the class around it.
    generator: tuple[nodes.Node, str] | None


def origin_of(code: CodeType) -> Origin:
    return Origin(*code.co_consts[-2])


def can_be_pushed(function: FunctionType) -> bool:
    if is_rewritten(function.__code__) or not function.__code__.co_flags & inspect.CO_GENERATOR:
        return False
    try:
        return not any(isinstance(node, ast.YieldFrom) for node in ast.walk(find_definition(function)[0]))
    except SourceUnavailable:
        return False


def suits_a_loop(function: FunctionType) -> bool:
    """Whether `convert` can make a function of this generator function that takes a CONSUMER."""
    by_file = _suited.setdefault(function.__code__, {})
    if (file := function.__code__.co_filename) not in by_file:
        try:
            by_file[file] = generators.suits_a_loop(gast.ast_to_gast(find_definition(function)[0]))
        except SourceUnavailable:
            return False
    return by_file[file]


def _definition(function: FunctionType) -> tuple[nodes.Node, str | None, CodeType]:
    """A copy, the name of the class around it, and code with the copy's line numbers."""
    if not is_rewritten(function.__code__):
        definition, class_name, code = find_definition(function)
        return gast.ast_to_gast(definition), class_name, code
    if (generator := origin_of(function.__code__).generator) is None:
        raise SourceUnavailable("it is no generator")
    return *copy.deepcopy(generator), function.__code__


def suits_a_machine(function: FunctionType) -> bool:
    try:
        return machines.suits_a_machine(_definition(function)[0])
    except SourceUnavailable:
        return False


def stepping(function: FunctionType, operators: Any) -> tuple[FunctionType, list[str]]:
    """The function that takes one step of a generator function, and the keys of the dict that it is given."""
    step, tree = convert(function, operators, _STEPPING), _definition(function)[0]
    step.__defaults__ = step.__kwdefaults__ = None
    return step, machines.stepping(tree, nodes.Names(tree))


def convert(function: FunctionType, operators: Any, pushed_to: str = "") -> FunctionType:
    """Raises SourceUnavailable. Decorators and default expressions do not run again.

    With `pushed_to`, a generator becomes a plain function, which hands each item to that keyword argument.
    """
    original = function.__code__
    by_file = _compiled.setdefault(original, {})
    if (key := (original.co_filename, pushed_to)) not in by_file:
        by_file[key] = _compile(function, pushed_to)
    code, operators_name = by_file[key]
    cells = {**dict(zip(original.co_freevars, function.__closure__ or ())), operators_name: CellType(operators)}
    closure = tuple(cells[name] for name in code.co_freevars)
    converted = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    converted.__kwdefaults__, converted.__qualname__ = function.__kwdefaults__, function.__qualname__
    return converted


def rewritten_source(function: FunctionType) -> str:
    import astor  # Slow to import, and needed only here.

    tree = _rewrite(function)[0]
    tree.name = function.__name__ if function.__name__.isidentifier() else "function"
    tree = ast.fix_missing_locations(gast.gast_to_ast(tree))
    try:
        with warnings.catch_warnings(action="ignore"):
            return astor.to_source(tree)
    except (AttributeError, AssertionError, TypeError, NotImplementedError):
        return ast.unparse(tree)


def _rewrite(function: FunctionType, pushed_to: str = "") -> tuple[nodes.Node, Desugar, CodeType]:
    tree, class_name, placed = _definition(function)
    names = nodes.Names(tree)
    if pushed_to == _STEPPING:
        machines.stepping(tree, names)
    elif pushed_to:
        generators.pushed(tree, pushed_to, names)
    desugar = Desugar(names, class_name, function.__code__)
    tree = desugar.function(tree, function.__code__.co_name)
    rewriter = FunctionRewriter(tree, Scope(tree), names, frozenset(function.__code__.co_freevars))
    return rewriter.rewrite(), desugar, placed


def _compile(function: FunctionType, pushed_to: str) -> tuple[CodeType, str]:
    tree, desugar, placed = _rewrite(function, pushed_to)
    names = desugar.names
    free = nodes.parameters(list(dict.fromkeys([*function.__code__.co_freevars, names.operators])))
    module = gast.gast_to_ast(gast.Module([nodes.placed(nodes.define("factory", free, [tree]), tree)], []))
    _fill_positions(module)
    with warnings.catch_warnings(action="ignore"):
        code = compile(module, file_of(function), "exec", dont_inherit=True)
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    originals: dict[tuple[str, int], CodeType | None] = {}
    for original, twin in zip(nested_code(function.__code__), nested_code(placed)):
        place = twin.co_name, twin.co_firstlineno
        # The function's own code is the key in `_compiled`, whose entry would otherwise keep itself alive.
        originals[place] = None if place in originals or original is function.__code__ else original
    origins = {
        name: (originals.get((desugar.display_names[name], line)), is_annotated, desugar.generators.get(name))
        for name, (line, is_annotated) in desugar.origins.items()
    }
    return _marked(code, desugar.display_names, origins, ""), names.operators


def _fill_positions(module: ast.AST) -> None:
    fields = "lineno", "col_offset", "end_lineno", "end_col_offset"
    pending: list[tuple[ast.AST, tuple[Any, ...]]] = [(module, (1, 0, 1, 0))]
    while pending:
        node, position = pending.pop()
        if "lineno" in node._attributes:
            own = tuple(getattr(node, field, None) for field in fields)
            position = position if None in own else own
            # Python blames a method call on the line where the attribute ends.
            start_only = isinstance(node, ast.Attribute)
            for field, value in zip(fields, position[:2] * 2 if start_only else position):
                setattr(node, field, value)
        pending.extend((child, position) for child in ast.iter_child_nodes(node))


def _marked(code: CodeType, display_names: dict[str, str], origins: Mapping[str, object], outer_name: str) -> CodeType:
    name = display_names.get(code.co_name, outer_name)
    constants = [_marked(c, display_names, origins, name) if isinstance(c, CodeType) else c for c in code.co_consts]
    mark = _FUNCTION if code.co_name in display_names else _BLOCK
    return code.replace(co_name=name, co_qualname=name, co_consts=(*constants, origins.get(code.co_name), mark))
