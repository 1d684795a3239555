"""The printer, the parser, the verifier, and the setting that shows each stage."""

import re

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import registry
from to_static.executor.interpreter import Interpreter
from to_static.ir import InvalidProgram, parse_program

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


def test_text_is_printed_as_it_was_parsed():
    assert str(parse_program(LOOP)) == LOOP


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


def stages_shown(monkeypatch, capsys, setting):
    monkeypatch.setenv("TO_STATIC_DUMP", setting)
    assert ts.to_static(lambda x: np.sqrt(x) if x > 0 else x, backend="native")(np.float64(4)) == 2
    shown = re.split(r"^==== (\w+): (.*) ====\n", capsys.readouterr().err, flags=re.MULTILINE)[1:]
    return list(zip(shown[::3], shown[1::3], shown[2::3]))


def test_one_setting_shows_every_pass_then_llvm_and_assembly(monkeypatch, capsys):
    shown = stages_shown(monkeypatch, capsys, "1")
    passes = {title.split(" after ")[-1] for stage, title, _ in shown if stage == "ir"}
    assert shown[0][1].endswith("as traced")
    assert {"simplify", "remove_dead_code", "prepare", "tiled"} <= passes
    assert all(parse_program(text).inputs for stage, _, text in shown if stage == "ir")
    last = {stage: text for stage, _, text in shown}
    assert list(last) == ["ir", "llvm", "asm"] and "@llvm.sqrt" in last["llvm"] and "sqrt" in last["asm"]


def test_stages_can_be_chosen(monkeypatch, capsys):
    assert {stage for stage, _, _ in stages_shown(monkeypatch, capsys, "llvm, asm")} == {"llvm", "asm"}
    assert not stages_shown(monkeypatch, capsys, "0")
    monkeypatch.delenv("TO_STATIC_RAW_ERRORS")
    with pytest.raises(ValueError, match="^TO_STATIC_DUMP must be"):
        stages_shown(monkeypatch, capsys, "assembly")
