"""The File menu: opening, rules, saving and exports."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QMenu

from gkviewer.gui.dialogs.files import FileDialogs
from gkviewer.gui.export_actions import ExportActions
from gkviewer.gui.model.models import Models
from gkviewer.gui.widgets.actions import Command, Submenu
from gkviewer.support.text import one_line
from gkviewer.workspace.open import FilePair


def file_menu(models: Models, files: FileDialogs, exports: ExportActions, quit: Callable[[], object]) -> Submenu:
    document = models.document
    scenes = models.scenes

    def is_whole() -> bool:
        return document.is_complete

    def exporter(suffix: str, title: str) -> Command:
        return Command(f"export{suffix}", title, partial(exports.ask_for_file, suffix), enabled=is_whole)

    def has_picture() -> bool:
        return scenes.is_current

    def is_one_file() -> bool:
        return document.source is not None and (document.loaded is not None or isinstance(document.source, FilePair))

    return Submenu(
        "&File",
        [
            Command("open", "Open…", files.open_graph, ["Ctrl+O"], icon="open", short="Open"),
            Command("open-folder", "Open a folder of dumps or models…", files.open_folder, ["Ctrl+Shift+O"]),
            Command(
                "diff",
                "Diff with another graph…",
                files.open_second,
                ["Ctrl+D"],
                enabled=is_one_file,
            ),
            Submenu("Open recent", fill=partial(_list_recent, models)),
            Command("reload", "Reload", document.reload, ["F5"], enabled=lambda: document.source),
            None,
            replace(exporter(".gkv", "Save…"), keys=["Ctrl+S"]),
            Command(
                "save-weights", "Save with the weights…", partial(exports.ask_for_file, ".gkv", True), enabled=is_whole
            ),
            exporter(".html", "Write a report…"),
            None,
            Command(
                "rules",
                "Add your own rules…",
                files.open_rules,
                ["Ctrl+U"],
                enabled=lambda: document.runs_our_passes,
            ),
            Command(
                "no-rules",
                "Remove your rules",
                models.rule_files.remove_all,
                enabled=lambda: document.loaded and models.rule_files.paths,
            ),
            None,
            Command(
                "export",
                "Export picture…",
                exports.ask_for_picture,
                ["Ctrl+E"],
                icon="export",
                short="Export",
                enabled=has_picture,
            ),
            Command(
                "export-window", "Export window…", partial(exports.ask_for_picture, of_window=True), ["Ctrl+Shift+E"]
            ),
            Command(
                "pictures", "Export pictures or a GIF…", exports.ask_for_pictures, ["Ctrl+Alt+E"], enabled=is_whole
            ),
            Submenu(
                "Export as",
                [
                    exporter(".onnx", "This step's graph, as a model (.onnx)…"),
                    exporter(".gk", "This step's graph, as text (.gk)…"),
                    exporter(".dot", "This step's graph, for Graphviz (.dot)…"),
                    exporter(".py", "This step's kernels, to run with CuPy (.py)…"),
                    replace(exporter(".csv", "The results (.csv)…"), enabled=lambda: models.runs.comparison),
                ],
            ),
            Command("copy", "Copy picture", exports.copy_picture, ["Ctrl+Shift+C"], enabled=has_picture),
            Command(
                "copy-command", "Copy as command", exports.copy_command, ["Ctrl+Alt+C"], enabled=lambda: document.source
            ),
            None,
            Command("quit", "Quit", quit, ["Ctrl+Q"]),
        ],
    )


def _list_recent(models: Models, menu: QMenu) -> None:
    menu.clear()
    for path in models.preferences.recent:
        menu.addAction(one_line(str(path), 70).replace("&", "&&"), partial(models.open, path, None))
    if menu.isEmpty():
        menu.addAction("Nothing yet").setEnabled(False)
