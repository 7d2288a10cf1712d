"""The View menu: what is drawn, the panels and the theme."""

from dataclasses import replace
from functools import partial

from gkviewer.gui.canvas.graph_view import GraphView
from gkviewer.gui.model.models import Models
from gkviewer.gui.panels.docks import Docks
from gkviewer.gui.widgets.actions import Command, Submenu
from gkviewer.render.theme import THEMES


def view_menu(models: Models, graph_view: GraphView, docks: Docks) -> Submenu:
    themes = models.themes
    scenes = models.scenes

    def mode(id: str, title: str, key: str) -> Command:
        return Command(id, title, partial(graph_view.set_mode, id), [key], checked=lambda: graph_view.mode == id)

    def extent(id: str, title: str, short: str, key: str, whole: bool) -> Command:
        choose = partial(scenes.set_view, whole=whole, cone=None)
        return Command(id, title, choose, [key], short=short, checked=lambda: scenes.view.whole == whole)

    def panel(name: str, key: str) -> Command:
        return Command(name.lower(), name, partial(docks.toggle, name), [key], checked=partial(docks.is_open, name))

    def theme(name: str) -> Command:
        return Command(name, name.title(), partial(themes.choose, name), checked=lambda: themes.chosen == name)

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
                checked=lambda: scenes.view.ordering,
            ),
            Command(
                "tint",
                "Tint by time",
                models.toggle_time_heatmap,
                ["T"],
                checked=lambda: models.kernels.shows_heatmap,
            ),
            Command(
                "tint-error",
                "Tint by error, after a comparison",
                models.toggle_error_heatmap,
                ["D"],
                enabled=lambda: models.node_errors.baseline is not None,
                checked=lambda: models.node_errors.shows_heatmap,
            ),
            None,
            Command("fit", "Fit", graph_view.canvas.fit, ["F"]),
            Command("zoom-in", "Zoom in", partial(graph_view.canvas.zoom, 1.25), ["+", "=", "Ctrl++", "Ctrl+="]),
            Command("zoom-out", "Zoom out", partial(graph_view.canvas.zoom, 0.8), ["-", "Ctrl+-"]),
            None,
            panel("Passes", "Ctrl+1"),
            panel("Inspector", "Ctrl+2"),
            replace(panel("Results", "R"), enabled=lambda: models.runs.comparison),
            replace(panel("Layers", "Ctrl+3"), enabled=lambda: models.layers.found),
            Command("reset-layout", "Reset the panels", lambda: docks.reset(docks.window().width())),
            Submenu("Theme", [theme(name) for name in THEMES]),
        ],
    )
