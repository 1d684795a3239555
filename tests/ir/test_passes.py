"""The printer, the parser, the verifier and the passes, as text in and text out."""

import textwrap

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import registry
from to_static.autograd.rules import RULES
from to_static.executor.cpu.llvm import instructions
from to_static.executor.cpu.lowerings import compiler
from to_static.executor.interpreter import Interpreter
from to_static.ir import PRIMITIVES, InvalidProgram, parse_program
from to_static.ir.passes import simplify

LOOP = """\
program main(%x: f64[3], %n: i64) {
  %two: f64 = add(f64{1.0}, f64{1.0})
  %unused: f64[3] = exp(%x)
  %trips: i64, %y: f64[3], %idle: f64[3] = for(%n, bool{True}, %x, %x) { |%i: i64, %y.1: f64[3], %idle.1: f64[3]|
    %a: f64[3] = mul(%x, %two)
    %b: f64[3] = mul(%x, %two)
    %step: f64[3] = if(bool{False}) {
      yield(%x)
    } {
      %c: f64[3] = add(%a, %b)
      yield(%c)
    }
    %next: f64[3] = add(%y.1, %step)
    %spun: f64[3] = sin(%idle.1)
    yield(bool{True}, %next, %spun)
  }
  yield(%y)
}"""


def test_simplify_folds_shares_hoists_and_removes():
    expected = """\
    program main(%x: f64[3], %n: i64) {
      %a: f64[3] = mul(%x, f64{2.0})
      %c: f64[3] = add(%a, %a)
      %trips: i64, %y: f64[3] = for(%n, bool{True}, %x) { |%i: i64, %y.1: f64[3]|
        %next: f64[3] = add(%y.1, %c)
        yield(bool{True}, %next)
      }
      yield(%y)
    }"""
    assert str(parse_program(LOOP)) == LOOP
    assert str(simplify(simplify(parse_program(LOOP)))) == textwrap.dedent(expected)


def test_interpreter_feeds_and_fetches_by_name():
    x = np.arange(3.0)
    y, unused = Interpreter(parse_program(LOOP), fetch=["y", "unused"]).run({"x": x, "n": 2})
    np.testing.assert_allclose([y, unused], [9 * x, np.exp(x)])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("yield(%y)", "yield(%next)"),
        ("%unused: f64[3]", "%unused: f32[3]"),
        ("mul(%x, %two)", "mul(%x, %n)"),
        ("%next, %spun)", "%next)"),
        ("exp(", "explode("),
        ("yield(%y)\n}", "yield(%y)"),
    ],
)
def test_broken_programs_are_rejected(old, new):
    with pytest.raises(InvalidProgram):
        parse_program(LOOP.replace(old, new))


@pytest.mark.parametrize("case", [case for case in registry.load()[0] if not case.refused][::4], ids=str)
def test_printed_programs_parse_back(case):
    program = ts.to_static(case.function).get_concrete_program(*case.calls[0]).forward_program
    functions = [item for op in program.block.walk() for item in op.attributes.values() if callable(item)]
    assert str(parse_program(str(program), {item.__name__: item for item in functions})) == str(program)


def test_every_primitive_has_a_gradient_and_a_lowering_or_is_listed():
    without_gradient = """
        interrupted
        lt le eq ne and or xor not shl shr gcd signbit add_overflows sub_overflows mul_overflows
        dim iota undefined nonzero if for while composite grad reaches tiles launch to_host
        arg_extreme argsort searchsorted list_new list_length check host pure_host load store
    """
    assert {name for name, primitive in PRIMITIVES.items() if primitive not in RULES} == set(without_gradient.split())
    rewritten = "arg_extreme searchsorted composite custom_gradient grad reaches conj move launch to_host"
    in_numpy = "gammaln gamma polygamma erfinv ndtri argsort"
    in_numpy += " solve cholesky det slogdet eigh svd fft host pure_host"
    lowered = {p.name for p in compiler.LOWERINGS if not p.elementwise} | set(instructions.LOWERINGS)
    assert set(PRIMITIVES) - lowered == {*rewritten.split(), *in_numpy.split()}
