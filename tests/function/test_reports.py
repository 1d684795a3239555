"""Profiles and pictures."""

import re
import shutil
import xml.dom.minidom

import numpy as np
import pytest

import to_static as ts


def uneven(w, x):
    total = 0.0
    while total < 40:
        if x[0, 0] > -9:
            x = x @ w
        total += 1
    return x.sum()


def test_a_profile_charges_the_costly_line():
    arguments, function = (np.eye(150), np.ones((150, 150))), ts.value_and_grad(uneven)
    profile = function.profile(*arguments)
    assert profile.result[0] == 150**2 and sum(line.forward + line.backward for line in profile.lines) == pytest.approx(
        1
    )
    (product,) = (line for line in profile.lines if line.line == uneven.__code__.co_firstlineno + 4)
    assert product.forward > 0 and product.backward > 0 and "x = x @ w" in str(profile)


def test_a_picture_nests_blocks_and_marks_backward_operations(tmp_path):
    w, x = ts.to_tensor(np.eye(2), stop_gradient=False), ts.ones([2, 2], "float64")
    ts.to_static(uneven).picture(w, x).save(tmp_path / "program.dot")
    source = (tmp_path / "program.dot").read_text("utf-8")
    assert re.search(r'label="while";[^}]*label="then";[^}]*"matmul\\n', source)
    assert re.search(r'label="then \(backward\)";[^}]*"matmul \(backward\).*#fdd9b5', source)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_jupyter_gets_a_drawing():
    function, arguments = ts.value_and_grad(uneven), (np.eye(2), np.ones((2, 2)))
    for shown in (function.picture(*arguments), function.get_concrete_program(*arguments).forward_program):
        assert xml.dom.minidom.parseString(shown._repr_svg_()).getElementsByTagName("polygon")


def test_drawing_without_graphviz_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    picture = ts.to_static(np.sin).picture(np.ones(2))
    assert picture._repr_svg_() is None
    with pytest.raises(RuntimeError, match="Install Graphviz"):
        picture.save(tmp_path / "program.svg")
