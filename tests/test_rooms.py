"""The folders of the source: which may import which, and what each may know of the others."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MACHINE = {"ir": set(), "autograd": {"ir"}, "executor": {"ir"}}
# Each room may import those of the rows above it.
STOREYS = [
    set(MACHINE),
    {"rewrite"},
    {"tracing"},
    {"boundary"},
    {"values"},
    {"numpy_api"},
    {"tensor"},
    {"python_api"},
    {"function"},
    {"nn"},
    {"optimizer"},
    {"storage"},
    {"onnx", "static", "base", "utils", "incubate", "amp", "distribution", "io", "metric"},
    # The modules at the top of the package only gather public names.
    {""},
]
MAY_IMPORT = {room: set().union(*STOREYS[:height]) for height, rooms in enumerate(STOREYS) for room in rooms}
MAY_IMPORT |= MACHINE | {"rewrite": set()}

# By path inside the installed package.
SOURCES = {
    Path(str(path.relative_to(ROOT)).removeprefix("to_static").lstrip("/\\")): ast.parse(path.read_text("utf-8"))
    for folder in (*MACHINE, "to_static")
    for path in (ROOT / folder).rglob("*.py")
}


def room_of(path):
    return path.parts[0] if len(path.parts) > 1 else ""


def file_of(name):
    """The file that importing this dotted name reads last, if it is ours."""
    package, *parts = name.split(".")
    stems = [Path(*parts[:length]) for length in range(len(parts), -1, -1)] if package == "to_static" else []
    candidates = (path for stem in stems for path in (Path(f"{stem}.py"), stem / "__init__.py"))
    return next((path for path in candidates if path in SOURCES), None)


def imports(tree):
    """The files of ours that this imports, also inside functions and for annotations alone."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from filter(None, (file_of(f"{node.module}.{alias.name}") for alias in node.names))
        elif isinstance(node, ast.Import):
            yield from filter(None, (file_of(alias.name) for alias in node.names))


def test_imports_point_one_way():
    wrong = [
        f"{path} imports {target}"
        for path, tree in SOURCES.items()
        for target in imports(tree)
        if room_of(target) not in {room_of(path), *MAY_IMPORT[room_of(path)]}
    ]
    assert not wrong


def test_no_cycle_joins_folders():
    """An `__init__` that gathers the names of the folders inside it stands above them."""
    graph = {}
    for path, tree in SOURCES.items():
        for target in imports(tree):
            is_gathered = path.name == "__init__.py" and path.parent in target.parents
            if target.parent != path.parent and not is_gathered:
                graph.setdefault(path.parent, set()).add(target.parent)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > len(STOREYS)


def test_no_import_hides_in_a_function():
    hidden = [
        f"{path}: {node.name}"
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and any(imports(node))
    ]
    assert not hidden


def private_names(tree):
    """Each with its line, and whether this file defines it or only uses it."""
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                defines = True
            case ast.Attribute(attr=name, value=owner, ctx=context):
                defines = isinstance(context, ast.Store) and getattr(owner, "id", "") in ("self", "cls")
            case ast.alias(name=name):
                defines = False
            case _:
                continue
        if re.fullmatch(r"_[A-Za-z]\w*", name):
            yield name, node.lineno, defines


def test_no_folder_uses_anothers_private_names():
    owners = {}
    for path, tree in SOURCES.items():
        for name, _, defines in private_names(tree):
            if defines:
                owners.setdefault(name, set()).add(path.parent)
    # These are Python's own, and only look private.
    public = {"_replace", "_asdict", "_make", "_fields", "_attributes", "_thread", "_exit"}
    foreign = [
        f"{path}:{line}: {name}"
        for path, tree in SOURCES.items()
        for name, line, _ in private_names(tree)
        if name in owners and name not in public and path.parent not in owners[name]
    ]
    assert not foreign


@pytest.mark.parametrize("name", ["StagedArray", "Buffer", "Tensor", "Parameter", "Items", "ndarray", "Layer"])
def test_the_tracer_names_no_array_tensor_or_container(name):
    for path, tree in SOURCES.items():
        if room_of(path) == "tracing":
            assert name not in {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(tree)}


def test_any_is_rare():
    text = "\n".join(
        path.read_text("utf-8") for folder in (*MACHINE, "to_static") for path in (ROOT / folder).rglob("*.py")
    )
    in_1000_lines = 1000 * len(re.findall(r"\bAny\b", text)) / text.count("\n")
    assert in_1000_lines < 25
