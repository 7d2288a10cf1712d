"""Pictures of many steps: a file for each in a folder, or one animated GIF."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from PIL import Image
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage

from gkviewer.drawing.diagram.view_state import ViewState
from gkviewer.gui.headless.graph_pictures import GraphScreenshots
from gkviewer.gui.headless.screenshot import WindowScreenshots, window_screenshots
from gkviewer.gui.window import FULL_SIZE
from gkviewer.render import picture as pictures
from gkviewer.render.picture_files import check_side_picture
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_target, replacing
from gkviewer.support.text import count
from gkviewer.trace.trace import Trace

MAX_GIF_STEPS = 100
MAX_GIF_PIXELS = 600_000_000
"""Of all its frames, which are held in memory."""
_GIF_SIZE = QSize(960, 640)
_WINDOW_GIF_SIZE = QSize(1280, 760)
_FRAMES = ((0.0, 600), (0.5, 90), (1.0, 1500))
"""Of one step: how far its animation has come, and for how many milliseconds that is shown."""
Screenshots = GraphScreenshots | WindowScreenshots


def save_series(
    trace: Trace,
    steps: Sequence[int],
    state: ViewState,
    path: Path,
    of_window: bool = False,
    suffix: str = ".png",
    progress: Callable[[str], None] = lambda _: None,
    keeping: Iterable[Path] = (),
) -> str:
    """Draws several steps, to a .gif or to a folder of files that end in `suffix`. Returns what to tell the user."""
    is_gif = path.suffix.lower() == ".gif"
    if is_gif:
        _check_gif_limits(steps, state, of_window)
        check_target(path, keeping=keeping)
    elif not path.is_dir() and (path.suffix[1:].isalpha() or path.exists()):
        raise GkError(f"{path}: several steps need a folder, or a name that ends in .gif")
    elif path.is_dir():
        in_use = list(keeping)
        for step in steps:
            check_side_picture(path / _file_name(trace, step, suffix), in_use)

    def states() -> Iterator[ViewState]:
        for done, step in enumerate(steps):
            progress(f"Drawing step {step:,}: {done + 1:,} of {len(steps):,}")
            view = replace(state.view, cone=None, around=None)
            yield replace(state, step=step, view=view, whole_pass=None, decline=None, selected=None, fault=None)

    with _screenshots(trace, of_window, is_gif) as screenshots:
        if is_gif:
            _write_gif(screenshots, states(), path)
        else:
            _fill_folder(screenshots, states(), trace, path, suffix)
    return f"Wrote {count(len(steps), 'step')} to {path}"


def _screenshots(trace: Trace, of_window: bool, is_gif: bool) -> AbstractContextManager[Screenshots]:
    if of_window:
        return window_screenshots(trace, size=_WINDOW_GIF_SIZE if is_gif else FULL_SIZE)
    return nullcontext(GraphScreenshots(trace, _GIF_SIZE if is_gif else None))


def _check_gif_limits(steps: Sequence[int], state: ViewState, of_window: bool) -> None:
    size = (_WINDOW_GIF_SIZE if of_window else _GIF_SIZE) * (state.export_style.scale or 1)
    most = min(MAX_GIF_STEPS, MAX_GIF_PIXELS // (len(_FRAMES) * size.width() * size.height()))
    if len(steps) > most:
        raise GkError(f"a GIF of this size holds at most {most} steps, and these are {len(steps):,}; choose fewer")
    if state.export_style.transparent:
        raise GkError("a GIF cannot have a transparent background, since its edges would be ragged")


def _fill_folder(
    screenshots: Screenshots, states: Iterator[ViewState], trace: Trace, folder: Path, suffix: str
) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise GkError(f"{folder}: cannot be made: {error.strerror}") from error
    for state in states:
        pictures.save(screenshots.picture(state), folder / _file_name(trace, state.step, suffix), is_side_file=True)


def _file_name(trace: Trace, step: int, suffix: str) -> str:
    name = re.sub(r"[^\w-]", "_", trace.steps[step - 1].pass_name)[:60] if step else "as-loaded"
    return f"{step:0{len(str(len(trace.steps)))}}-{name}{suffix}"


def _write_gif(screenshots: Screenshots, states: Iterator[ViewState], path: Path) -> None:
    frames = list[Image.Image]()
    durations = list[int]()
    for state in states:
        for progress, milliseconds in _FRAMES:
            frames.append(_frame(screenshots.picture(state, progress)))
            durations.append(milliseconds)
    with replacing(path) as draft:
        frames[0].save(draft, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _frame(picture: pictures.Picture) -> Image.Image:
    image = pictures.to_image(replace(picture, scale=picture.scale or 1)).convertToFormat(QImage.Format.Format_RGBX8888)
    pixels = Image.frombytes("RGBX", (image.width(), image.height()), bytes(image.constBits())).convert("RGB")
    return pixels.quantize(dither=Image.Dither.NONE)
