"""The window's menus: every action, with its keys. File and Run have files of their own."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from gkviewer.drawing.diagram.diagram import can_ungroup
from gkviewer.gui.dialogs import files as dialogs
from gkviewer.gui.dialogs.key_sheet import KeySheet
from gkviewer.gui.menus.file import file_menu
from gkviewer.gui.menus.run import run_menu
from gkviewer.gui.widgets.actions import Command, Submenu
from gkviewer.render.theme import THEMES
from gkviewer.workspace.examples import EXAMPLES, MISCOMPILES, Example

if TYPE_CHECKING:
    from gkviewer.gui.window import Window


def menus(window: "Window") -> list[Submenu]:
    return [menu(window) for menu in (file_menu, _view, _step, _graph, run_menu, _examples, _help)]


def _view(window: "Window") -> Submenu:
    graph_view = window.graph_view
    scenes = window.scenes

    def mode(id: str, title: str, key: str) -> Command:
        return Command(id, title, partial(graph_view.set_mode, id), [key], checked=lambda: graph_view.mode == id)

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
                lambda: graph_view.set_mode("after" if graph_view.mode == "before" else "before"),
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
                partial(window.toggle_heatmap, by_error=False),
                ["T"],
                "time",
                checked=lambda: window.kernels.is_tinted,
            ),
            Command(
                "tint-error",
                "Tint by error, after a comparison",
                partial(window.toggle_heatmap, by_error=True),
                ["D"],
                "error",
                enabled=lambda: window.numbers.baseline is not None,
                checked=lambda: window.numbers.is_tinted,
            ),
            None,
            Command("fit", "Fit", graph_view.canvas.fit, ["F"], "fit"),
            Command("zoom-in", "Zoom in", partial(graph_view.canvas.zoom, 1.25), ["+", "=", "Ctrl++", "Ctrl+="]),
            Command("zoom-out", "Zoom out", partial(graph_view.canvas.zoom, 0.8), ["-", "Ctrl+-"]),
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
                lambda: window.why.ask(document.selected),
                ["Y"],
                enabled=lambda: document.is_complete and document.selected is not None,
            ),
            Command(
                "why-apart",
                "Why are these not one kernel?",
                lambda: window.why.ask(document.selected, document.partner),
                ["K"],
                enabled=lambda: document.is_complete and document.partner is not None,
            ),
            Command("anyway", "Apply anyway", document.apply_anyway, ["A"], enabled=lambda: document.guard_to_lift),
        ],
    )


def _graph(window: "Window") -> Submenu:
    document = window.document
    scenes = window.scenes
    navigator = window.navigator
    finder = window.finder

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
                enabled=lambda: document.trace and (can_ungroup(document.trace_index) or not scenes.is_grouped),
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


def _help(window: "Window") -> Submenu:
    return Submenu(
        "&Help",
        [
            Command("keys", "Keys", lambda: KeySheet(window.commands.sections, window).show(), ["F1"]),
            Command("selftest", "Self-test…", window.show_selftest),
            Command("about", "About gkviewer", partial(dialogs.show_about, window)),
        ],
    )
