"""The Run menu: comparing and bisecting, devices, and the guards."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu

from gkviewer.backends.registry import DEVICES
from gkviewer.gui.dialogs.files import FileDialogs
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.models import Models
from gkviewer.gui.widgets.actions import Command, Submenu
from gkviewer.runtime.config import AUTO
from gkviewer.trace.trace import Origin, Trace


def run_menu(
    models: Models, files: FileDialogs, cancel: Callable[[], None], show_inputs: Callable[[], None]
) -> Submenu:
    document = models.document
    runs = models.runs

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
                icon="compare",
                short="Compare",
                enabled=can_compare,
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
                files.save_reproducer,
                enabled=lambda: runs.bisection and runs.bisection.step,
            ),
            Command("cancel", "Cancel", cancel, ["Esc"]),
            None,
            Submenu("Device", [device(name) for name in (AUTO, *DEVICES)]),
            Command(
                "inputs",
                "Inputs and sizes…",
                show_inputs,
                ["Ctrl+I"],
                icon="inputs",
                short="Inputs",
                enabled=lambda: document.trace,
            ),
            None,
            Command(
                "fast-math",
                "Fast math",
                lambda: document.retrace(fast_math=not document.options.fast_math),
                enabled=lambda: document.loaded,
                checked=lambda: document.options.fast_math,
            ),
            Submenu("Guards", fill=partial(_list_guards, document)),
        ],
    )


def _list_guards(document: Document, menu: QMenu) -> None:
    """Fills the Guards menu: under each pass, those that can be switched, ticked while they are on."""
    for old in menu.findChildren(QMenu):
        old.deleteLater()
    menu.clear()
    for pass_name, guards in _guards_by_pass(document.trace).items():
        if not guards:
            continue
        submenu = menu.addMenu(pass_name)
        submenu.setToolTipsVisible(True)
        submenu.setEnabled(document.loaded is not None)
        for name, about in guards.items():
            action = submenu.addAction(name, partial(document.switch_guard, name))
            action.setCheckable(True)
            action.setChecked(name not in document.options.unguard)
            action.setToolTip(about)


def _guards_by_pass(trace: Trace | None) -> dict[str, dict[str, str]]:
    """Each guard's name and requirement. The user's rules live in a worker, so theirs are read from the trace."""
    from gkviewer.passes.pipeline import PIPELINE, switchable_guards

    by_pass = {pass_.name: switchable_guards([pass_]) for pass_ in PIPELINE}
    if trace is None:
        return by_pass
    for record in trace.passes:
        if record.origin is Origin.USER:
            applied = [trace.steps[number - 1].rule for number in record.steps]
            declined = [decline.rule for decline in record.not_applied]
            by_pass[record.name] = {name: about for rule in applied + declined for name, about in rule.guards}
    return by_pass
