"""The Step and Graph menus: moving through the trace, and through one graph."""

from collections.abc import Callable
from functools import partial

from gkviewer.drawing.diagram.diagram import can_ungroup
from gkviewer.gui.canvas.finder import Finder
from gkviewer.gui.canvas.navigator import Navigator
from gkviewer.gui.model.models import Models
from gkviewer.gui.widgets.actions import Command, Submenu


def step_menu(models: Models, begin_filter: Callable[[], None]) -> Submenu:
    document = models.document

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
            Command("next", "Next rewrite", partial(by, 1), ["Right"], icon="next", enabled=can_go_on),
            Command("previous", "Previous rewrite", partial(by, -1), ["Left"], icon="previous", enabled=can_go_back),
            Command("next-pass", "Next pass", partial(document.go_by_pass, 1), ["PgDown"], enabled=can_go_on),
            Command("previous-pass", "Previous pass", partial(document.go_by_pass, -1), ["PgUp"], enabled=can_go_back),
            Command("first", "As loaded", partial(document.go_to, 0), ["Home"], icon="first", enabled=can_go_back),
            Command(
                "last", "Last rewrite", lambda: document.go_to(document.last), ["End"], icon="last", enabled=can_go_on
            ),
            Command(
                "whole-pass",
                "The whole pass as one change",
                document.toggle_whole_pass,
                ["P"],
                enabled=lambda: document.last,
                checked=lambda: document.whole_pass is not None,
            ),
            Command("filter", "Filter the passes", begin_filter, ["Ctrl+L"]),
            None,
            Command(
                "play",
                "Play",
                models.player.toggle,
                ["Space"],
                icon="play",
                enabled=lambda: document.last,
                checked=models.player.isActive,
            ),
            None,
            Command(
                "why",
                "Why was this not fused?",
                models.why.ask_about_selection,
                ["Y"],
                enabled=lambda: document.is_complete and document.selected is not None,
            ),
            Command(
                "why-apart",
                "Why are these not one kernel?",
                partial(models.why.ask_about_selection, with_partner=True),
                ["K"],
                enabled=lambda: document.is_complete and document.partner is not None,
            ),
            Command("anyway", "Apply anyway", document.apply_anyway, ["A"], enabled=lambda: document.guard_to_disable),
        ],
    )


def graph_menu(models: Models, navigator: Navigator, finder: Finder) -> Submenu:
    document = models.document
    scenes = models.scenes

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
            Command("next-edge", "Take the next edge instead", partial(navigator.switch_edge, 1), ["Ctrl+Right"]),
            Command(
                "previous-edge", "Take the previous edge instead", partial(navigator.switch_edge, -1), ["Ctrl+Left"]
            ),
            cone("producers", "[", upwards=True),
            cone("consumers", "]", upwards=False),
            Command(
                "back", "Back", navigator.back, ["Alt+Left", "Backspace"], icon="back", enabled=lambda: navigator.places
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
                checked=lambda: scenes.closes_kernels,
            ),
        ],
    )
