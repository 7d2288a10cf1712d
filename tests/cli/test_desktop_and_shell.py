"""Completion, the menu entry, and terminals that lack Unicode."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gkviewer.cli.main import main

ODD_NAMES = Path(__file__).parents[1] / "data" / "traps" / "odd_names" / "model.onnx"


def status_of(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    return stopped.value.code


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("co", ["compare"]),
        ("--ver", ["--version"]),
        ("shot model.onnx --wi", ["--window", "--with", "--without"]),
        ("shot model.onnx --theme d", ["dark"]),
        ("model.onnx --dev", ["--device"]),
        ("compare mod", []),  # which leaves file names to the shell
    ],
)
def test_completion_offers_commands_options_and_choices(line, offered, monkeypatch, capsys):
    monkeypatch.setenv("_GKVIEWER_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"gkviewer {line}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    assert status_of() == 0
    assert capsys.readouterr().out.split() == offered


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("bash"), reason="it needs bash")
def test_bash_completes_with_the_script_that_is_shown():
    script = """
        eval "$(gkviewer --show-completion)"
        COMP_WORDS=(gkviewer bi) COMP_CWORD=1
        _gkviewer_completion gkviewer
        echo "${COMPREPLY[@]}"
    """
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    assert subprocess.check_output(["bash", "-c", script], env=environment, text=True).split() == ["bisect"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such menu")
def test_the_menu_entry_starts_this_python_and_can_be_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "executable", "/my tools/100% $x/python")
    assert status_of("desktop") == 0
    entry = tmp_path / "applications" / "gkviewer.desktop"
    assert r'Exec="/my tools/100%% \\$x/python" -P -m gkviewer %f' in entry.read_text().splitlines()
    assert (tmp_path / "icons/hicolor/scalable/apps/gkviewer.svg").read_text().startswith("<svg")
    if shutil.which("desktop-file-validate"):
        assert subprocess.check_output(["desktop-file-validate", entry]) == b""
    assert status_of("desktop", "--remove") == 0
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_other_systems_are_told_that_they_have_no_menu_entry(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert status_of("desktop") == 2
    assert "do not use .desktop" in capsys.readouterr().err


def test_a_windows_code_page_does_not_stop_the_output(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252", write_through=True))
    assert status_of("run", ODD_NAMES, "--device", "numpy", "-o", tmp_path / "results.npz") == 0
    assert r"résultat \u8f93\u51fa" in pipe.getvalue().decode("cp1252")
