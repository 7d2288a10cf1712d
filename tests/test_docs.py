import re
import runpy
from pathlib import Path

import pytest

import gkviewer
from gkviewer.formats.gk.reader import parse
from gkviewer.ops import OPERATORS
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
    assert not [name for name in (*gkviewer.__all__, "open") if f"`{name}" not in page("python.md")]


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")], ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", path.read_text(encoding="utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        assert not anchor or anchor in anchors_in(linked), f"{target}#{anchor}"


def test_the_architecture_page_names_real_packages_classes_and_files():
    text = page("architecture.md")
    source = ROOT / "gkviewer"
    defined = {
        name for file in source.rglob("*.py") for name in re.findall(r"^class (\w+)", file.read_text("utf-8"), re.M)
    }
    assert set(re.findall(r"`([A-Z][a-z]\w+)`", text)) <= defined | set(OPERATORS)
    assert [name for name in re.findall(r"`(\w+/[\w/.]+)`", text) if not (source / name).exists()] == []
    assert [
        folder.parent.name for folder in source.glob("*/__init__.py") if f"`{folder.parent.name}`" not in text
    ] == []
