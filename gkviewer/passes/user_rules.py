"""Rules from a Python file that the user has named. Whatever goes wrong in it is told by file and line."""

import ctypes
import importlib
import inspect
import re
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

from gkviewer import ops
from gkviewer.rewrite.match_result import LocatedError
from gkviewer.rewrite.rules import Guard, Rule
from gkviewer.support.errors import GkError
from gkviewer.support.text import no_such

SECONDS_TO_LOAD = 60
SECONDS_FOR_A_CALL = 5


class _Overdue(BaseException):
    """No Exception, so that an endless loop which catches those still ends."""


def load_rules(paths: Iterable[Path]) -> list[Rule]:
    """Runs each file afresh. Its rules are the ones that it holds under a name of its own."""
    return [rule for path in paths for rule in _rules_in(path)]


def _rules_in(path: Path) -> list[Rule]:
    if not path.is_file():
        cause = "this is a folder, not a Python file" if path.is_dir() else "there is no such file"
        raise LocatedError(f"{path}: {cause}")
    with _supervised(path, SECONDS_TO_LOAD), _importing_from(path.resolve().parent):
        names = runpy.run_path(str(path), run_name="gkviewer_rules")
    found = {id(value): value for value in names.values() if isinstance(value, Rule)}
    if not found:
        raise LocatedError(f"{path}: it has no rules; a rule is a function marked with @gkviewer.rule")
    return [_supervised_rule(rule, path) for rule in found.values()]


def _supervised_rule(rule: Rule, path: Path) -> Rule:
    def watched(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*arguments: Any, **named: Any) -> Any:
            with _supervised(path, SECONDS_FOR_A_CALL):
                return function(*arguments, **named)

        return call

    def watched_guard(guard: Guard) -> Guard:
        return replace(guard, check=watched(guard.check)) if guard.check else guard

    code = getattr(inspect.unwrap(rule.replace), "__code__", None)
    source = f"{Path(code.co_filename).name}, line {code.co_firstlineno}" if code else path.name
    guards = tuple(map(watched_guard, rule.guards))
    return Rule(replace(rule.info, source=source), rule.patterns, guards, watched(rule.replace))


@contextmanager
def _supervised(path: Path, seconds: float) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr), _deadline(seconds):  # stdout may be carrying JSON
            yield
    except (Exception, SystemExit, _Overdue) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        cause = str(error) if isinstance(error, GkError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and not lines:
            lines = [error.lineno]
            cause = f"{type(error).__name__}: {error.msg}"
        elif isinstance(error, ImportError) and error.name == ops.__name__ and (name := re.search("'(.*?)'", cause)):
            cause = no_such("operator", name[1], ops.OPERATORS)
        elif isinstance(error, _Overdue):
            cause = f"it was still running after {seconds:g} seconds, and was stopped"
        place = f"{path.name}, line {lines[-1]}" if any(lines) else path.name
        raise LocatedError(f"{place}: {cause}") from error


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Lets the block import modules from a folder. They never shadow installed ones, and are forgotten afterwards."""
    known = set(sys.modules)
    sys.path.append(str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(str(folder))]
        for name in sys.modules.keys() - known:
            top = name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if top not in known and (file == folder / f"{top}.py" or file.is_relative_to(folder / top)):
                del sys.modules[name]


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Raises _Overdue in this thread if the block takes too long. SIGALRM would need Unix and the main thread."""
    thread = ctypes.c_ulong(threading.get_ident())
    timer = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, (thread, ctypes.py_object(_Overdue)))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
