"""The window's menus: every action, with its keys."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu

from gkviewer.documents.examples import EXAMPLES, MISCOMPILES, Example
from gkviewer.documents.opening import Pair
from gkviewer.drawing.diagram import can_ungroup
from gkviewer.gui import dialogs
from gkviewer.gui.actions import Command, Submenu
from gkviewer.gui.key_sheet import KeySheet
from gkviewer.gui.theme import THEMES
from gkviewer.rewrite.trace import Decline, Step
from gkviewer.runtime.devices import AUTO, DEVICES

if TYPE_CHECKING:
    from gkviewer.gui.window import Window


def menus(window: "Window") -> list[Submenu]:
    return [menu(window) for menu in (_file, _view, _step, _graph, _run, _examples, _help)]


def _file(window: "Window") -> Submenu:
    document, scenes, exports = window.document, window.scenes, window.exports

    def is_whole() -> bool:
        return document.is_complete

    def exporter(suffix: str, title: str) -> Command:
        return Command(f"export{suffix}", title, partial(exports.ask_for_file, suffix), enabled=is_whole)

    def has_picture() -> bool:
        return scenes.is_current

    def is_one_file() -> bool:
        return document.source is not None and (document.loaded is not None or isinstance(document.source, Pair))

    return Submenu(
        "&File",
        [
            Command("open", "Open…", partial(dialogs.open_graph, window), ["Ctrl+O"], "open", "Open"),
            Command("open-folder", "Open a folder of dumps…", partial(dialogs.open_folder, window), ["Ctrl+Shift+O"]),
            Command(
                "diff",
                "Diff with another graph…",
                partial(dialogs.open_second, window),
                ["Ctrl+D"],
                enabled=is_one_file,
            ),
            Submenu("Open recent"),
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
                partial(dialogs.open_rules, window),
                ["Ctrl+U"],
                enabled=lambda: document.loaded,
            ),
            Command(
                "no-rules",
                "Remove your rules",
                window.rule_files.remove_all,
                enabled=lambda: document.loaded and window.rule_files.paths,
            ),
            None,
            Command(
                "export",
                "Export picture…",
                exports.ask_for_picture,
                ["Ctrl+E"],
                "export",
                "Export",
                has_picture,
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
                    exporter(".gk", "This step's graph, as text (.gk)…"),
                    exporter(".dot", "This step's graph, for Graphviz (.dot)…"),
                    exporter(".py", "This step's kernels, to run with CuPy (.py)…"),
                    replace(exporter(".csv", "The results (.csv)…"), enabled=lambda: window.runs.comparison),
                ],
            ),
            Command("copy", "Copy picture", exports.copy_picture, ["Ctrl+Shift+C"], enabled=has_picture),
            Command(
                "copy-command", "Copy as command", exports.copy_command, ["Ctrl+Alt+C"], enabled=lambda: document.source
            ),
            None,
            Command("quit", "Quit", window.close, ["Ctrl+Q"]),
        ],
    )


def _view(window: "Window") -> Submenu:
    stage, scenes = window.stage, window.scenes

    def mode(id: str, title: str, key: str) -> Command:
        return Command(id, title, partial(stage.set_mode, id), [key], checked=lambda: stage.mode == id)

    def extent(id: str, title: str, short: str, key: str, whole: bool) -> Command:
        choose = partial(scenes.set_view, whole=whole, cone=None)
        return Command(id, title, choose, [key], short=short, checked=lambda: scenes.view.whole == whole)

    def panel(name: str, key: str) -> Command:
        docks = window.docks
        return Command(name.lower(), name, partial(docks.toggle, name), [key], checked=partial(docks.is_open, name))

    def theme(name: str) -> Command:
        return Command(
            name, name.title(), partial(window.choose_theme, name), checked=lambda: window.theme_name == name
        )

    return Submenu(
        "&View",
        [
            mode("overlay", "Overlay", "1"),
            mode("side-by-side", "Side by side", "2"),
            mode("text", "Text", "3"),
            Command(
                "flip",
                "Flip before and after",
                lambda: stage.set_mode("after" if stage.mode == "before" else "before"),
                ["B"],
            ),
            None,
            extent("focus", "Focus on the step", "Focus", "S", whole=False),
            extent("whole", "Whole graph", "Whole", "W", whole=True),
            Command(
                "ordering",
                "Show ordering edges",
                lambda: scenes.set_view(ordering=not scenes.view.ordering),
                ["O"],
                "ordering",
                checked=lambda: scenes.view.ordering,
            ),
            Command(
                "tint",
                "Tint by time",
                partial(window.toggle_tint, by_error=False),
                ["T"],
                "time",
                checked=lambda: window.kernels.is_tinted,
            ),
            Command(
                "tint-error",
                "Tint by error, after a comparison",
                partial(window.toggle_tint, by_error=True),
                ["D"],
                "error",
                enabled=lambda: window.numbers.baseline is not None,
                checked=lambda: window.numbers.is_tinted,
            ),
            None,
            Command("fit", "Fit", stage.canvas.fit, ["F"], "fit"),
            Command("zoom-in", "Zoom in", partial(stage.canvas.zoom, 1.25), ["+", "=", "Ctrl++", "Ctrl+="]),
            Command("zoom-out", "Zoom out", partial(stage.canvas.zoom, 0.8), ["-", "Ctrl+-"]),
            None,
            panel("Passes", "Ctrl+1"),
            panel("Inspector", "Ctrl+2"),
            replace(panel("Results", "R"), enabled=lambda: window.runs.comparison),
            Command("reset-layout", "Reset the panels", lambda: window.docks.reset(window.width())),
            Submenu("Theme", [theme(name) for name in THEMES]),
        ],
    )


def _step(window: "Window") -> Submenu:
    document = window.document

    def can_go_back() -> bool:
        return document.position > 0 or document.decline is not None

    def can_go_on() -> bool:
        return document.position < document.last or document.whole_pass is not None

    def by(steps: int) -> None:
        # A declined match is shown after its pass's last step, so one back from it is that step.
        if record := document.whole_pass:
            document.go_to(record.steps.start + min(steps, 0))
        else:
            document.go_to(document.position + (max(steps, 0) if document.decline else steps))

    return Submenu(
        "&Step",
        [
            Command("next", "Next rewrite", partial(by, 1), ["Right"], "next", enabled=can_go_on),
            Command("previous", "Previous rewrite", partial(by, -1), ["Left"], "previous", enabled=can_go_back),
            Command("next-pass", "Next pass", partial(document.go_by_pass, 1), ["PgDown"], enabled=can_go_on),
            Command("previous-pass", "Previous pass", partial(document.go_by_pass, -1), ["PgUp"], enabled=can_go_back),
            Command("first", "As loaded", partial(document.go_to, 0), ["Home"], "first", enabled=can_go_back),
            Command("last", "Last rewrite", lambda: document.go_to(document.last), ["End"], "last", enabled=can_go_on),
            Command(
                "whole-pass",
                "The whole pass as one change",
                document.toggle_whole_pass,
                ["P"],
                enabled=lambda: document.last,
                checked=lambda: document.whole_pass is not None,
            ),
            Command("filter", "Filter the passes", window.begin_filter, ["Ctrl+L"]),
            None,
            Command(
                "play",
                "Play",
                window.player.toggle,
                ["Space"],
                "play",
                "",
                lambda: document.last,
                window.player.isActive,
            ),
            None,
            Command(
                "why",
                "Why was this not fused?",
                lambda: window.questions.ask(document.selected),
                ["Y"],
                enabled=lambda: document.is_complete and document.selected is not None,
            ),
            Command(
                "why-apart",
                "Why are these not one kernel?",
                lambda: window.questions.ask(document.selected, document.partner),
                ["K"],
                enabled=lambda: document.is_complete and document.partner is not None,
            ),
            Command("anyway", "Apply anyway", document.apply_anyway, ["A"], enabled=lambda: document.guard_to_lift),
        ],
    )


def _graph(window: "Window") -> Submenu:
    document, scenes, navigator, finder = window.document, window.scenes, window.navigator, window.finder

    def has_selection() -> bool:
        return document.selected is not None

    def cone(id: str, key: str, upwards: bool) -> Command:
        def is_shown() -> bool:
            return scenes.view.cone is not None and scenes.view.cone.upwards == upwards

        toggle = partial(navigator.toggle_cone, upwards)
        return Command(
            id, f"Show only its {id}", toggle, [key], enabled=lambda: has_selection() or is_shown(), checked=is_shown
        )

    return Submenu(
        "&Graph",
        [
            Command("find", "Find a node", finder.begin, ["Ctrl+F"]),
            Command("find-next", "Next hit", partial(finder.go_on, 1), ["F3"]),
            Command("find-previous", "Previous hit", partial(finder.go_on, -1), ["Shift+F3"]),
            None,
            Command("up", "To a producer", partial(navigator.walk, True), ["Ctrl+Up"], picture_key="Up"),
            Command("down", "To a consumer", partial(navigator.walk, False), ["Ctrl+Down"], picture_key="Down"),
            Command("next-edge", "Take the next edge instead", partial(navigator.turn, 1), ["Ctrl+Right"]),
            Command("previous-edge", "Take the previous edge instead", partial(navigator.turn, -1), ["Ctrl+Left"]),
            cone("producers", "[", upwards=True),
            cone("consumers", "]", upwards=False),
            Command(
                "back", "Back", navigator.back, ["Alt+Left", "Backspace"], "back", enabled=lambda: navigator.places
            ),
            None,
            Command(
                "fold",
                "Open or close what it is in",
                navigator.toggle_around_selection,
                ["Ctrl+Return"],
                enabled=navigator.fold_around_selection,
                picture_key="Return",
            ),
            Command(
                "grouped",
                "Fold the whole graph into groups",
                navigator.toggle_grouping,
                ["G"],
                short="Groups",
                enabled=lambda: document.trace and (can_ungroup(document.atlas) or not scenes.is_grouped),
                checked=lambda: scenes.is_grouped,
            ),
            Command(
                "kernels-closed",
                "Close each kernel to one box",
                navigator.toggle_kernels,
                ["C"],
                short="Kernels",
                checked=lambda: scenes.view.kernels_closed,
            ),
        ],
    )


def _run(window: "Window") -> Submenu:
    document, runs = window.document, window.runs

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


def _examples(window: "Window") -> Submenu:
    def opener(example: Example, title: str) -> Command:
        return Command(f"example {example.title}", title, partial(window.open_example, example))

    def of_pass(name: str) -> Submenu:
        return Submenu(name, [opener(each, each.title) for each in MISCOMPILES if each.pass_name == name])

    return Submenu(
        "&Examples",
        [
            Command("start", "Start page", window.toggle_start_page, ["E"]),
            None,
            *(opener(example, f"{example.title}\t{example.pass_name}") for example in EXAMPLES),
            None,
            Submenu("Miscompiles", [of_pass(name) for name in dict.fromkeys(each.pass_name for each in MISCOMPILES)]),
        ],
    )


def list_guards(window: "Window") -> None:
    """Fills the Guards menu: under each pass, those that can be switched, ticked while they are on."""
    from gkviewer.passes.pipeline import PIPELINE, USER_PASS, switchable_guards

    document, menu = window.document, window.commands.menus["Guards"]
    for old in menu.findChildren(QMenu):
        old.deleteLater()
    menu.clear()
    by_pass = {pass_.name: switchable_guards([pass_]) for pass_ in PIPELINE}
    for record in (record for record in (document.trace.passes if document.trace else ()) if record.name == USER_PASS):
        sites: list[Step | Decline] = [
            *(document.atlas.history.steps[number - 1] for number in record.steps),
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


def _help(window: "Window") -> Submenu:
    return Submenu(
        "&Help",
        [
            Command("keys", "Keys", lambda: KeySheet(window.commands.sections, window).show(), ["F1"]),
            Command("about", "About gkviewer", partial(dialogs.show_about, window)),
        ],
    )
