"""Whether a picture whose name we chose may be written: one of a folder of steps, or the one made with no display."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image

from gkviewer.render.theme import theme_named
from gkviewer.support.files import check_side_file

_QT_DPI = 96


def check_side_picture(path: Path, keeping: Iterable[Path | None]) -> None:
    check_side_file(path, keeping, _is_unmarked_output)


def _is_unmarked_output(path: Path) -> bool:
    if path.suffix == ".png":
        return _is_unmarked_png(path)
    content = path.read_bytes()
    if path.suffix == ".pdf":
        return b"/Creator (\xfe\xff" + "gkviewer".encode("utf-16-be") + b")" in content
    return b"<desc>Generated with Qt</desc>" in content and b'lengthAdjust="spacingAndGlyphs"' in content


def _is_unmarked_png(path: Path) -> bool:
    """Whether it looks like ours: written by Qt, with no text, and starting with a theme's background or clear."""
    themes = [theme_named("light"), theme_named("dark")]
    backgrounds = [theme[role].getRgb() for theme in themes for role in ("window", "panel", "canvas")]
    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError), Image.open(path) as image:
        is_bare = image.mode == "RGBA" and set(image.info) == {"dpi"} and round(image.info["dpi"][0]) == _QT_DPI
        return is_bare and image.getpixel((0, 0)) in [*backgrounds, (0, 0, 0, 0)]
    return False
