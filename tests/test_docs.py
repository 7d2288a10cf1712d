import re
import runpy
from pathlib import Path

import pytest

import gkviewer
from gkviewer.formats.gk_reader import parse
from gkviewer.passes.pipeline import PIPELINE

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def python_blocks(name):
    return re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)


@pytest.mark.parametrize("block", python_blocks("python.md"))
def test_the_python_examples_run(block, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(block, {})
    assert re.search("identical|rounding", capsys.readouterr().out)


def test_the_gk_example_runs():
    result = gkviewer.compare(gkviewer.optimize(parse(python_blocks("formats.md")[0])), device="numpy")
    assert [output.name for output in result.outputs] == ["out/result", "state/w"]


def test_the_operator_table_is_current():
    assert runpy.run_path(str(ROOT / "scripts" / "operator_table.py"))["page"]() == page("operators.md")


def test_every_public_name_pass_and_guard_is_documented():
    guards = {name for pass_ in PIPELINE for card in pass_.rules for name, _ in card.guards}
    assert not [name for name in gkviewer.__all__ if f"`{name}" not in page("python.md")]
    assert not [name for name in (*guards, *(pass_.name for pass_ in PIPELINE)) if f"`{name}`" not in page("passes.md")]
