"""The Run menu: comparing and bisecting, devices, and the guards."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu

from gkviewer.backends.registry import DEVICES
from gkviewer.gui.dialogs import files as dialogs
from gkviewer.gui.widgets.actions import Command, Submenu
from gkviewer.runtime.config import AUTO
from gkviewer.trace.trace import Decline, Origin, Step

if TYPE_CHECKING:
    from gkviewer.gui.window import Window


def run_menu(window: "Window") -> Submenu:
    document = window.document
    runs = window.runs

    def can_compare() -> bool:
        return document.is_complete and not document.is_tracing

    def device(name: str) -> Command:
        return Command(f"device-{name}", name, partial(runs.set_device, name), checked=lambda: runs.device == name)

    return Submenu(
        "&Run",
        [
            Command(
                "compare",
                "Compare the original with the last step",
                runs.compare,
                ["Ctrl+R"],
                "compare",
                "Compare",
                can_compare,
            ),
            Command(
                "compare-here",
                "Compare the original with this step",
                lambda: runs.compare(None, document.position),
                ["Ctrl+Shift+R"],
                enabled=can_compare,
            ),
            Command(
                "check",
                "Check this rewrite",
                runs.check,
                ["V"],
                enabled=lambda: document.step and document.step.edit,
            ),
            Command("bisect", "Bisect: find the first step that differs", runs.bisect, ["Ctrl+B"], enabled=can_compare),
            Command(
                "reproducer",
                "Save a reproducer…",
                partial(dialogs.save_reproducer, window),
                enabled=lambda: runs.bisection and runs.bisection.step,
            ),
            Command("cancel", "Cancel", window.cancel, ["Esc"]),
            None,
            Submenu("Device", [device(name) for name in (AUTO, *DEVICES)]),
            Command(
                "inputs",
                "Inputs and sizes…",
                window.show_inputs,
                ["Ctrl+I"],
                "inputs",
                "Inputs",
                lambda: document.trace,
            ),
            None,
            Command(
                "fast-math",
                "Fast math",
                lambda: document.retrace(fast_math=not document.options.fast_math),
                enabled=lambda: document.loaded,
                checked=lambda: document.options.fast_math,
            ),
            Submenu("Guards"),
        ],
    )


def list_guards(window: "Window") -> None:
    """Fills the Guards menu: under each pass, those that can be switched, ticked while they are on."""
    from gkviewer.passes.pipeline import PIPELINE, USER_PASS, switchable_guards

    document = window.document
    menu = window.commands.menus["Guards"]
    for old in menu.findChildren(QMenu):
        old.deleteLater()
    menu.clear()
    by_pass = {pass_.name: switchable_guards([pass_]) for pass_ in PIPELINE}
    for record in (
        record for record in (document.trace.passes if document.trace else ()) if record.origin is Origin.USER
    ):
        sites: list[Step | Decline] = [
            *(document.trace_index.history.steps[number - 1] for number in record.steps),
            *record.not_applied,
        ]
        by_pass[USER_PASS] = {name: about for site in sites for name, about in site.rule.guards}
    for pass_name, guards in by_pass.items():
        if guards:
            submenu = menu.addMenu(pass_name)
            submenu.setToolTipsVisible(True)
            submenu.setEnabled(document.loaded is not None)
            for name, about in guards.items():
                action = submenu.addAction(name, partial(document.switch_guard, name))
                action.setCheckable(True)
                action.setChecked(name not in document.options.unguard)
                action.setToolTip(about)
