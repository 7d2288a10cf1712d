"""The Run menu: comparing and bisecting, devices, and the guards."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu

from gkviewer.gui.dialogs.files import FileDialogs
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.models import Models
from gkviewer.gui.panels.optimizer_choice import CHOICES, choice_of
from gkviewer.gui.widgets.actions import Command, Submenu
from gkviewer.optimizers.registry import OUR_OWN
from gkviewer.trace.trace import Origin, Trace


def run_menu(
    models: Models,
    files: FileDialogs,
    cancel: Callable[[], None],
    show_inputs: Callable[[], None],
    devices: Submenu,
) -> Submenu:
    document = models.document
    runs = models.runs

    def can_compare() -> bool:
        return document.is_complete and not document.is_tracing

    def optimizer(name: str, title: str) -> Command:
        return Command(
            f"optimizer-{name or OUR_OWN}",
            title,
            partial(document.choose_optimizer, name),
            enabled=lambda: document.loaded,
            checked=lambda: choice_of(document.options.optimizer) == name,
        )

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
                "measure-layers", "Layers: the error value by value", models.layers.measure, ["L"], enabled=can_compare
            ),
            Command(
                "reproducer",
                "Save a reproducer…",
                files.save_reproducer,
                enabled=lambda: runs.bisection and runs.bisection.pass_name,
            ),
            Command("cancel", "Cancel", cancel, ["Esc"]),
            None,
            Submenu("Optimiser", [optimizer(name, title) for name, title in CHOICES.items()]),
            devices,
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
                enabled=lambda: document.runs_our_passes,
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
        submenu.setEnabled(document.runs_our_passes)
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
