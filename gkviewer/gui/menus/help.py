"""The Examples and Help menus."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMessageBox, QWidget

from gkviewer.gui.model.models import Models
from gkviewer.gui.widgets.actions import Command, Submenu
from gkviewer.support.version import this_version
from gkviewer.workspace.examples import EXAMPLES, MISCOMPILES, Example


def examples_menu(models: Models, toggle_start_page: Callable[[], None]) -> Submenu:
    def opener(example: Example, title: str) -> Command:
        return Command(f"example {example.title}", title, partial(models.open_example, example))

    def of_pass(name: str) -> Submenu:
        return Submenu(name, [opener(each, each.title) for each in MISCOMPILES if each.pass_name == name])

    return Submenu(
        "&Examples",
        [
            Command("start", "Start page", toggle_start_page, ["E"]),
            None,
            *(opener(example, f"{example.title}\t{example.pass_name}") for example in EXAMPLES),
            None,
            Submenu("Miscompiles", [of_pass(name) for name in dict.fromkeys(each.pass_name for each in MISCOMPILES)]),
        ],
    )


def help_menu(
    show_palette: Callable[[], None], show_keys: Callable[[], None], show_selftest: Callable[[], None], parent: QWidget
) -> Submenu:
    return Submenu(
        "&Help",
        [
            Command("palette", "Find a command, pass or example…", show_palette, ["Ctrl+K"]),
            Command("keys", "Keys", show_keys, ["F1"]),
            Command("selftest", "Self-test…", show_selftest),
            Command("about", "About gkviewer", partial(_show_about, parent)),
        ],
    )


def _show_about(parent: QWidget) -> None:
    about = (
        "A debugger for graph optimisation: what each pass rewrote, whether the numbers changed, and what it bought."
    )
    QMessageBox.about(parent, "About gkviewer", f"<h3>gkviewer {this_version()}</h3><p>{about}</p>")
