import re
import runpy
from pathlib import Path

import pytest

import gkviewer
from gkviewer.formats.gk.reader import parse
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


def test_the_pages_of_passes_and_miscompiles_are_current_and_have_their_pictures():
    for name, text in runpy.run_path(str(ROOT / "scripts" / "pass_pages.py"))["pages"]().items():
        assert text == page(name)
    assert {path.stem for path in (ROOT / "docs" / "images" / "passes").iterdir()} == {each.name for each in PIPELINE}


def test_every_public_name_is_documented():
    assert not [name for name in gkviewer.__all__ if f"`{name}" not in page("python.md")]
