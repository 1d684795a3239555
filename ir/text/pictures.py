"""Programs as Graphviz pictures."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from to_static.ir.core import Block, Constant, Kind, Operation, Program, Value
from to_static.ir.structured import Loop

_FORWARD, _BACKWARD, _BOUNDARY = "#dbe9f6", "#fdd9b5", "#ffffff"
_REGION_NAMES = {Kind.IF: ("then", "else"), Kind.FOR: ("for each trip",)}
# Laying out more than this takes too long for a notebook to do it unasked.
_MOST_SHOWN = 1500


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


class Picture:
    """Each region is a box inside its parent's. Operations that compute a gradient are orange."""

    def __init__(self, *programs: Program) -> None:
        self._nodes: dict[Value, str] = {}
        self._edges: dict[str, None] = {}
        self._count = 0
        lines = [line for program in programs for line in self._block(program.block, program.name)]
        heading = 'node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=10, height=0.3]'
        style = "fontname=Helvetica; labeljust=l; ranksep=0.25"
        self.source = "\n".join(["digraph {", style, heading, *lines, *self._edges, "}", ""])

    def _node(self, label: str, colour: str, inputs: Sequence[Value], results: list[Value]) -> str:
        self._count += 1
        self._nodes.update(dict.fromkeys(results, name := f"n{self._count}"))
        self._edges.update(dict.fromkeys(f"{self._nodes[x]} -> {name}" for x in inputs if x in self._nodes))
        return f"{name} [label={_quoted(label)}, fillcolor={_quoted(colour)}]"

    def _block(self, block: Block, title: str, sources: Sequence[Value] = ()) -> Iterator[str]:
        self._count += 1
        yield f"subgraph cluster{self._count} {{ label={_quoted(title)}; color=gray50"
        for position, value in enumerate(block.arguments):
            label = f"{value.name or 'input'}: {value.type}"
            yield self._node(label, _BOUNDARY, sources[position : position + 1], [value])
        for op in block.ops:
            yield from self._operation(op)
        if block.owner is None:
            yield from (self._node(f"result: {value.type}", _BOUNDARY, [value], []) for value in block.yields)
        yield "}"

    def _operation(self, op: Operation) -> Iterator[str]:
        is_backward = op.location is not None and op.location.is_backward
        mark, inputs = " (backward)" * is_backward, list(op.operands)
        sources = [(loop := Loop(op)).limit, *loop.initial] if op.primitive.is_loop else []
        for region, title in zip(op.regions, _REGION_NAMES.get(op.primitive.kind, [op.name()])):
            yield from self._block(region, title + mark, sources)
            inputs += region.yields
        shown = op.operands if op.primitive.elementwise else []
        numbers = [f"{x.data.item():.6g}" for x in shown if isinstance(x, Constant) and not x.ndim]
        lines = [" ".join([op.name(), *numbers]) + mark]
        lines += [f"{value.name}: {value.type}" if value.name else str(value.type) for value in op.results[:4]]
        lines += [f"{os.path.basename(op.location.file)}:{op.location.line}"] if op.location else []
        yield self._node("\n".join(lines), _BACKWARD if is_backward else _FORWARD, inputs, op.results)

    def _rendered(self, format: str) -> bytes:
        if (dot := shutil.which("dot")) is None:
            raise RuntimeError("Drawing needs Graphviz's `dot` program. Install Graphviz, or save the picture as .dot.")
        done = subprocess.run([dot, f"-T{format}"], input=self.source.encode(), capture_output=True)
        if done.returncode:
            raise RuntimeError(f"Graphviz failed: {done.stderr.decode(errors='replace')[:300]}")
        return done.stdout

    def save(self, path: str | os.PathLike[str]) -> None:
        """The suffix gives the format: .dot, or any that Graphviz draws, such as .svg, .png and .pdf."""
        format = Path(path).suffix[1:]
        Path(path).write_bytes(self.source.encode() if format in ("dot", "gv") else self._rendered(format))

    def svg(self) -> str | None:
        return self._rendered("svg").decode() if shutil.which("dot") and self._count <= _MOST_SHOWN else None

    _repr_svg_ = svg

    def __str__(self) -> str:
        return self.source

    def __repr__(self) -> str:
        return (
            f"<a picture with {self._count} parts: draw it with `save(path)`, which needs Graphviz, or read `source`>"
        )


Program.as_svg = lambda program: Picture(program).svg()
