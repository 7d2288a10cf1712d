"""Keeping this machine's folders out of what is passed on."""

import re
import sys
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from tempfile import gettempdir

from gkviewer.trace.trace import Trace

_ANY_FOLDER = re.compile(r"(?<![\w.:/\\])(?:[A-Za-z]:)?[/\\](?:[^\s/\\'\"]+[/\\])+")


def without_any_folder(message: str) -> str:
    return _ANY_FOLDER.sub("", message)


def short_source(source: str) -> str:
    """A node's `file:line` and code, with an absolute path cut to the file's name."""
    place, newline, code = source.partition("\n")
    path = PureWindowsPath(place)  # which reads both kinds
    return path.name + newline + code if path.root else source


class Scrubber:
    """Removes this machine's folders from a message that may also name nodes.

    An ONNX name such as /encoder/Add looks like a path, so only known folders go.
    """

    def __init__(self, trace: Trace) -> None:
        files = [path for path in (trace.graph.path, trace.second_path, *trace.options.rules) if path]
        folders = {Path(gettempdir()), Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[3]}
        with suppress(OSError, RuntimeError):
            folders |= {form.parent for path in files for form in (path.absolute(), path.resolve())}
            folders |= {Path.cwd(), Path.home()}
        texts = sorted((str(folder) for folder in folders if folder != folder.parent), key=len, reverse=True)
        self._folders = re.compile(rf"(?<![\w./])(?:{'|'.join(map(re.escape, texts))})[/\\]")

    def __call__(self, message: str) -> str:
        return self._folders.sub("", message)
