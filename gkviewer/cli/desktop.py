"""The command that puts gkviewer in a desktop's menu of applications."""

import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from gkviewer.support.errors import GkError
from gkviewer.support.files import check_side_file, replacing, side_file_mark


def desktop(remove: Annotated[bool, Option("--remove", help="Take it out again.")] = False) -> None:
    """Add gkviewer and its icon to your menu of applications, on Linux."""
    from platformdirs import user_data_path

    from gkviewer.cli import printing
    from gkviewer.workspace.examples import resource

    if sys.platform in ("darwin", "win32"):
        raise GkError("macOS and Windows do not use .desktop entries")
    # A menu's PATH seldom has the environment that gkviewer is installed in.
    command = f"Exec={_as_argument(sys.executable)} -P -m gkviewer"
    entry = resource("desktop/gkviewer.desktop").read_text(encoding="utf-8").replace("Exec=gkviewer", command)
    icon = resource("icons/gkviewer.svg").read_text(encoding="utf-8")
    for name, text in {
        "icons/hicolor/scalable/apps/gkviewer.svg": icon,
        "applications/gkviewer.desktop": entry,
    }.items():
        path = user_data_path() / name
        try:
            printing.say(_remove(path) if remove else _write(path, text))
        except OSError as error:
            raise GkError(f"{error.filename}: {error.strerror}") from error


def _as_argument(word: str) -> str:
    """An Exec line is unescaped twice: as a string, and then as a command."""
    return '"' + re.sub(r'(["`$\\])', r"\\\1", word).replace("\\", "\\\\").replace("%", "%%") + '"'


def _write(path: Path, text: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    check_side_file(
        path, is_unmarked_output=lambda old: _for_any_install(old.read_bytes()) == _for_any_install(text.encode())
    )
    mark = side_file_mark(path)
    comment = f"<!-- {mark} -->" if path.suffix == ".svg" else f"# {mark}"
    with replacing(path) as draft:
        draft.write_text(f"{text}{comment}\n", encoding="utf-8")
    return f"Wrote {path}"


def _for_any_install(content: bytes) -> bytes:
    """An entry or the icon, without the one part that depends on where gkviewer is installed."""
    return re.sub(rb"Exec=.* -P -m gkviewer", b"Exec=gkviewer", content)


def _remove(path: Path) -> str:
    if not path.exists():
        return f"There is no {path}"
    path.unlink()
    return f"Removed {path}"
