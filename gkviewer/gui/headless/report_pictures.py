"""The pictures of a report, drawn with no display. Each follows the reader's choice of light or dark."""

import re
from collections.abc import Callable
from os import PathLike
from xml.etree import ElementTree

from PySide6.QtCore import QBuffer, QIODevice

from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.shared_layout import lay_out
from gkviewer.drawing.scene import Side
from gkviewer.drawing.subject import Subject
from gkviewer.export.report import write_report
from gkviewer.gui.app import application
from gkviewer.render import picture as pictures
from gkviewer.render.theme import theme_named
from gkviewer.trace.trace import Trace
from gkviewer.workspace.workspace import Workspace

_SVG = "{http://www.w3.org/2000/svg}"
_LOOKS = ("fill", "stroke", "fill-opacity", "stroke-opacity")
_FINE_DIGITS = re.compile(r"(?<=\.\d)\d+")


def save_report(work: Workspace, path: str | PathLike[str], progress: Callable[[str], None] | None = None) -> None:
    draw = step_pictures(work.trace)

    def picture_of(step: int) -> bytes:
        if progress:
            progress(f"Drawing step {step:,}")
        return draw(step)

    write_report(work, path, picture_of)


def step_pictures(trace: Trace) -> Callable[[int], bytes]:
    application(offscreen=True)
    trace_index = TraceIndex.of(trace)

    def picture_of(step: int) -> bytes:
        subject = Subject.of_step(trace_index.history, step)
        scene = lay_out(diagram_of(trace_index, subject, View()))
        light, dark = (
            pictures.scene_picture(scene, subject, (Side.BOTH,), theme_named(name)) for name in ("light", "dark")
        )
        return _in_both_themes(_svg_of(light), _svg_of(dark))

    return picture_of


def _svg_of(picture: pictures.Picture) -> ElementTree.Element:
    content = QBuffer()
    content.open(QIODevice.OpenModeFlag.WriteOnly)
    pictures.WRITERS[".svg"](picture, content, "gkviewer")
    root = ElementTree.fromstring(bytes(content.data().data()))
    root.attrib.update(width=str(picture.size.width()), height=str(picture.size.height()))
    # Inner ones first, so that they can go once empty. Qt opens one at each change of pen.
    for group in reversed(list(root.iter(f"{_SVG}g"))):
        group[:] = [child for child in group if (len(child) or child.tag != group.tag) and not _is_band(child, root)]
    return root


def _is_band(element: ElementTree.Element, root: ElementTree.Element) -> bool:
    """Whether it is the caption's background, which would end short of the page's wider frame."""
    is_as_wide = element.get("width") == root.get("width")
    return element.tag == f"{_SVG}rect" and is_as_wide and element.get("height") != root.get("height")


def _in_both_themes(light: ElementTree.Element, dark: ElementTree.Element) -> bytes:
    """The light picture, with the dark one's colours in a style sheet. Both were painted by the same calls."""
    classes: dict[str, str] = {}
    if [element.tag for element in light.iter()] == [element.tag for element in dark.iter()]:
        for ours, theirs in zip(light.iter(), dark.iter(), strict=True):
            if looks := ";".join(f"{key}:{theirs.get(key)}" for key in _LOOKS if ours.get(key) != theirs.get(key)):
                ours.set("class", classes.setdefault(looks, f"c{len(classes)}"))
    for element in light.iter():
        for key in element.attrib.keys() & {"d", "points"}:
            element.set(key, _FINE_DIGITS.sub("", element.attrib[key]))
    rules = "".join(f".{name}{{{looks}}}" for looks, name in classes.items())
    ElementTree.SubElement(light, f"{_SVG}style").text = f"@media (prefers-color-scheme: dark){{{rules}}}"
    return bytes(ElementTree.tostring(light, "utf-8"))
