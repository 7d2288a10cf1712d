import re
import runpy
import shlex
from pathlib import Path

import pytest

from gkviewer.cli.main import main
from tests.optimizers.support import has_known_faults

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs" / "walkthroughs").glob("*.md"))
MARKS = {"onnxruntime": has_known_faults}


def run_line(line):
    program, *arguments = shlex.split(line)
    if program.endswith("python"):
        runpy.run_path(*arguments)
        return
    with pytest.raises(SystemExit) as stopped:
        main(arguments)
    assert stopped.value.code in (0, 1)


@pytest.mark.parametrize("page", [pytest.param(page, id=page.stem, marks=MARKS.get(page.stem, ())) for page in PAGES])
def test_a_walkthrough_prints_what_it_says(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "resources").symlink_to(ROOT / "resources")
    monkeypatch.chdir(tmp_path)
    text, printed, claims = page.read_text(encoding="utf-8"), "", 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            Path(block.splitlines()[0].removeprefix("# ")).write_text(block, encoding="utf-8")
        elif language == "sh":
            for line in block.splitlines():
                run_line(line)
            printed = capsys.readouterr().out
        else:
            for line in block.splitlines():
                assert line in printed
                claims += 1
    assert claims > 2
    (picture,) = re.findall(r"!\[.*?]\((.*?)\)", text)
    assert (page.parent / picture).is_file()
