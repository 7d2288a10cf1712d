"""What works on this machine, and what fixes the rest."""

import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec

from gkviewer.backends.registry import DEVICES
from gkviewer.selftest.diagnosis import Diagnosis, check_device
from gkviewer.support.machine import has_display, install_command, missing_libraries

_TIMEOUT_SECONDS = 60


def examine() -> list[Diagnosis]:
    python = Diagnosis("gkviewer", True, f"{version('gkviewer')}, on Python {sys.version.split()[0]}")
    return [python, _layout(), _pictures(), _window(), *map(check_device, DEVICES)]


def _probe(name: str, code: str) -> Diagnosis:
    """In a process of its own, since Qt aborts when it cannot start."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", code], capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Diagnosis(name, False, f"no answer in {_TIMEOUT_SECONDS} s")
    if done.returncode == 0:
        return Diagnosis(name, True, done.stdout.strip())
    if missing := missing_libraries():
        return Diagnosis(name, False, f"missing {', '.join(missing)}", install_command(missing))
    lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
    if "Traceback" not in done.stderr:
        return Diagnosis(name, False, lines[0])
    # pipx and uv make environments that have no pip.
    with_pip = f"{sys.executable} -m pip install --force-reinstall PySide6-Essentials pygraphviz"
    return Diagnosis(name, False, lines[-1], with_pip if find_spec("pip") else "install gkviewer again")


def _layout() -> Diagnosis:
    layout = "p.AGraph(string='digraph{a[label=\"\"]}').layout('dot')"
    return _probe("Graphviz", f"import pygraphviz as p; {layout}; print('pygraphviz', p.__version__)")


def _qt(arguments: list[str]) -> str:
    start = f"from PySide6 import QtWidgets, __version__; app = QtWidgets.QApplication({['gkviewer', *arguments]})"
    return f"{start}; print(f'Qt {{__version__}}, {{app.platformName()}}')"


def _pictures() -> Diagnosis:
    return _probe("pictures", _qt(["-platform", "offscreen"]))


def _window() -> Diagnosis:
    if not has_display():
        return Diagnosis(
            "window", False, "there is no display", "use `ssh -X`, or `gkviewer shot` and `gkviewer compare`"
        )
    return _probe("window", _qt([]))
